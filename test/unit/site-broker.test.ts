import { statSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { deflateRawSync } from 'node:zlib';
import fc from 'fast-check';
import { generate } from 'mqtt-packet';
import * as assert from 'uvu/assert';
import { ReportQueue } from '../../devices/agent/peripherals/report-queue.ts';
import { DesiredWriter } from '../../devices/agent/peripherals/site-broker/desired-writer.ts';
import { FloodGuard } from '../../devices/agent/peripherals/site-broker/flood-guard.ts';
import { withoutLargePackets } from '../../devices/agent/peripherals/site-broker/large-packets.ts';
import { MemoFile } from '../../devices/agent/peripherals/site-broker/memo-file.ts';
import { StatusReports } from '../../devices/agent/peripherals/site-broker/status-reports.ts';
import { keyOf } from '../../devices/agent/peripherals/site-broker/thing-address.ts';
import { thingIds } from '../../devices/agent/peripherals/site-broker/thing-ids.ts';
import { operateThing } from '../../devices/agent/peripherals/site-broker/thing-operations.ts';
import { encodeBody, encodeEnvelope, ErrorKind, MsgKind, wire } from '../../src/protocol/envelope.ts';
import { Refused } from '../../src/stock/errors.ts';
import type { StockDialect } from '../../src/stock/interpreter.ts';
import { linkedDevice } from '../support/linked-device.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { Site } from '../support/stock/site.ts';
import { suite } from '../support/suite.ts';
import { virtualTime } from '../support/virtual-time.ts';

const test = suite("the parts of the agent's driver for a site's broker");
const { State } = wire.PeripheralStatusMsg;

const specOf = (fields: wire.PeripheralEnsureCmd.$Properties) =>
  wire.PeripheralEnsureCmd.decode(encodeBody(wire.PeripheralEnsureCmd, { name: 'it', ...fields }));

/** One thing, which never reports. Its operations end as they are named. */
const mute: StockDialect = {
  name: 'tasmota',
  filters: [],
  recognises: () => true,
  create(context) {
    context.describe('it', {
      properties: [{ id: 'on', type: 'boolean', isWritable: true }],
      operations: ['refused', 'unanswered', 'held-back'],
    });
    return {
      receive: () => true,
      write: (_, __, value, signal) => context.send('set', String(value), signal),
      async operate(_, operation, __, signal) {
        if (operation === 'refused') throw new Refused('no');
        await context.send(operation, '', signal);
        return context.until('the reply', () => undefined, signal);
      },
    };
  },
};

function muteSite() {
  const site = new Site([mute]);
  site.host.use(mute);
  for (const topic of ['set', 'unanswered']) site.subscribe(topic);
  return site;
}

test('large packets are left out and named, however the bytes are cut', () => {
  const sizes = fc.array(fc.oneof(fc.nat(200), fc.integer({ min: 900, max: 20_000 })), { maxLength: 12 });
  fc.assert(
    fc.property(sizes, fc.array(fc.integer({ min: 1, max: 700 }), { minLength: 1 }), (lengths, cuts) => {
      const packets = lengths.map((length, at) =>
        generate({
          cmd: 'publish',
          topic: `t/${at}`,
          payload: 'x'.repeat(length),
          qos: 0,
          dup: false,
          retain: false,
        }),
      );
      const skipped: string[] = [];
      const filter = withoutLargePackets(1000, (topic) => skipped.push(topic));
      const bytes = Buffer.concat(packets);
      for (let at = 0, turn = 0; at < bytes.length; turn++)
        filter.write(bytes.subarray(at, (at += cuts[turn % cuts.length]!)));
      const passed = filter.read() ?? Buffer.alloc(0);
      assert.ok(passed.equals(Buffer.concat(packets.filter(({ length }) => length <= 1000))));
      assert.equal(
        skipped,
        packets.flatMap(({ length }, at) => (length > 1000 ? `t/${at}` : [])),
      );
    }),
    { seed: 24, numRuns: 300 },
  );
});

test('a flood is named by its topic, and a busy site is none', async (context) => {
  const time = virtualTime(context);
  const guard = new FloodGuard();
  for (let second = 0; second < 60; second++, await time.pass(1000))
    for (let at = 0; at < 4000; at++) assert.is(guard.charge(`lamp/${at}`, 200), undefined);
  let flood: Error | undefined;
  for (let at = 0; !flood; at++) flood = guard.charge(at % 4 ? 'camera' : `lamp/${at}`, 10);
  assert.match(flood.message, /limit of 5000 messages a second, most of them on camera$/);
});

test('moving values wait for the interval, a flapping state soon does too, and rest costs nothing', async (context) => {
  const time = virtualTime(context);
  const sent: wire.PeripheralStatusMsg.$Properties[] = [];
  const now = {
    state: State.CONNECTED,
    message: '',
    values: new Map([['watts', '10' as string | undefined]]),
  };
  let looks = 0;
  let hasLink = true;
  const reports = new StatusReports(
    {
      spec: specOf({ reportMs: 10_000, properties: [{ name: 'watts', deadBand: 1 }] }),
      snapshot: () => (looks++, now),
    },
    { report: (status) => hasLink && sent.push(status) > 0, reportQueue: new ReportQueue() },
  );
  async function move(watts: string | undefined, ms: number) {
    now.values.set('watts', watts);
    reports.changed(watts === undefined);
    await time.pass(ms);
    return sent.splice(0).map(({ properties, unknown }) => properties!.watts ?? unknown);
  }
  reports.whole();
  assert.equal(await move('10.5', 20_000), []);
  assert.equal(await move('12', 100), ['12']);
  assert.equal([await move('14', 1000), await move('16', 10_000)], [[], ['16']]);
  assert.equal(await move(undefined, 100), [['watts']]);
  hasLink = false;
  assert.equal([await move('1', 20_000), await move('3', 20_000)], [[], []]);
  hasLink = true;
  assert.equal(await move('5', 2000), ['5']);
  looks = 0;
  await time.pass(3_600_000);
  assert.is(looks, 0);
  for (let at = 0; at < 600; at++, await time.pass(100)) {
    now.state = at % 2 ? State.CONNECTED : State.ERRORED;
    reports.changed(true);
  }
  assert.ok(sent.length >= 8 && sent.length <= 15, `${sent.length} reports`);
});

test('a device that restarts at each write is written to once a minute, and one that stays only once', async (context) => {
  const time = virtualTime(context);
  const site = muteSite();
  const writer = new DesiredWriter(() => {});
  writer.want(specOf({ properties: [{ name: 'on', desired: 'true' }] }));
  for (let at = 0; at < 600; at++, await time.pass(1000)) writer.follow(site.target());
  assert.is(site.sent.splice(0).length, 1);
  for (let at = 0; at < 120; at++, await time.pass(5000)) {
    writer.follow(undefined);
    writer.follow(site.target());
  }
  assert.ok(site.sent.length >= 16 && site.sent.length <= 18, `${site.sent.length} writes`);
  site.sent.length = 0;
  await time.pass(3_600_000);
  assert.ok(site.sent.length <= 1);
});

test("a sleeper's desired value waits for its wake, however late", async (context) => {
  const time = virtualTime(context);
  const site = new Site([mute]);
  site.host.use(mute);
  site.target().thing.description.wakeIntervalSeconds = 3600;
  const writer = new DesiredWriter(() => {});
  writer.want(specOf({ properties: [{ name: 'on', desired: 'true' }] }));
  writer.follow(site.target());
  await time.pass(3_600_000);
  site.subscribe('set');
  await time.pass(3_600_000);
  assert.is(site.sent.length, 1);
});

test('an operation did not run, was refused, or has an unknown outcome', async (context) => {
  const time = virtualTime(context);
  const site = muteSite();
  async function outcomeOf(name: string, expiresInMs = Infinity) {
    const expiresAt = performance.now() + expiresInMs;
    const requireUnexpired = () => assert.ok(performance.now() < expiresAt);
    const { error } = await time.until(
      operateThing(site.target(), name, { params: {}, data: '', requireUnexpired }, 5000),
    );
    return `${ErrorKind[error.kind]} ${error.message}`;
  }
  assert.is(await outcomeOf('refused'), 'COMMON no');
  assert.is(await outcomeOf('unanswered'), 'TIMEOUT the reply did not come: 5 s have passed');
  assert.match(await outcomeOf('missing'), /^COMMON it did not run: it has no operation "missing"/);
  assert.match(await outcomeOf('held-back', 1000), /^COMMON it did not run: .*the operation has expired/);
  site.subscribe('held-back');
  assert.equal(
    site.sent.map(({ topic }) => topic),
    ['unanswered'],
  );
});

test("a thing never takes the name of another's Peripheral, and keeps its own", () => {
  const one = { broker: 'a', dialect: 'tasmota', id: 'Plug' } as const;
  const other = { ...one, broker: 'b' };
  const [first, second] = [...thingIds([one, other], new Map()).keys()] as [string, string];
  assert.match(`${first} ${second}`, /^plug-\w{6} plug-\w{6}$/);
  assert.is.not(first, second);
  assert.equal([...thingIds([one], new Map()).keys()], ['plug']);
  assert.equal([...thingIds([one], new Map([[first, keyOf(one)]])).keys()], [first]);
  assert.equal([...thingIds([one], new Map([['plug', keyOf(other)]])).keys()], [first]);
  assert.equal([...thingIds([one, other], new Map([['plug', keyOf(other)]])).keys()], [first, 'plug']);
});

test('descriptions that never rest are rarely written, and a damaged file or another broker gives none', async (context) => {
  const time = virtualTime(context);
  const options = {
    stateDirectory: scratchDirectory(),
    log: { info() {}, warn: () => assert.unreachable() },
  };
  const file = new MemoFile('site', 'mqtt://a', options);
  const flush = file.flush.bind(file);
  let writes = 0;
  file.flush = () => (writes++, flush());
  for (let at = 0; at < 3600; at++, await time.pass(1000)) file.memos.set('tasmota/x', `${at}`);
  assert.ok(writes >= 8 && writes <= 12, `${writes} writes`);
  file.flush();
  const memosOf = (target: string) => [...new MemoFile('site', target, options).memos.entries];
  assert.equal([memosOf('mqtt://a'), memosOf('mqtt://b')], [[['tasmota/x', '3599']], []]);
  const directory = join(options.stateDirectory, 'site-brokers');
  const path = join(directory, readdirSync(directory)[0]!);
  assert.is(statSync(path).mode & 0o777, 0o600);
  writeFileSync(path, 'damaged');
  assert.equal(memosOf('mqtt://a'), []);
});

test('the gateway refuses a list that inflates past its limit, and too many things, and does not ask again at once', async (context) => {
  const time = virtualTime(context);
  const device = linkedDevice();
  const send = async (sid: number, list: wire.PeripheralStatusListMsg.$Properties) => {
    const payload = encodeBody(wire.PeripheralStatusListMsg, list);
    const faults = device.send(
      encodeEnvelope({ kind: MsgKind.PERIPHERAL_STATUS_LIST, sid, complete: true, payload }),
    );
    await time.pass(10);
    return faults;
  };
  const thingsDigest = Buffer.from('new');
  const described = Array.from({ length: 1026 }, (_, at) => ({ id: `t${at}` }));
  await send(0, { thingsDigest });
  for (const reply of [
    { deflated: deflateRawSync(Buffer.alloc(5_000_000)) },
    { thingsDigest, things: { described } },
  ]) {
    const asked = device.lastSid;
    assert.equal(await send(asked, reply), ['BadMessage']);
    await send(0, { thingsDigest });
    assert.is(device.lastSid, asked);
    await time.pass(30_000);
    assert.is.not(device.lastSid, asked);
  }
});

test.run();
