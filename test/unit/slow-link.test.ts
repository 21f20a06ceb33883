import { Readable, Writable } from 'node:stream';
import * as assert from 'uvu/assert';
import type { Device } from '../../devices/client/device.ts';
import { ENDPOINT_CAPABILITIES } from '../../devices/client/endpoint.ts';
import type { MoteletSession } from '../../src/dialects/motelet/session.ts';
import { runStream } from '../../src/dialects/motelet/exec/stream.ts';
import { CmdKind, encodeBody, encodeEnvelope, MsgKind, wire } from '../../src/protocol/envelope.ts';
import {
  connectModel,
  FIELD_LINK,
  modelledDevice,
  type ModelOptions,
  operate,
} from '../support/modelled-link.ts';
import { seededBytes } from '../support/seeded-bytes.ts';
import { suite, type Context } from '../support/suite.ts';
import { TooLargeError } from '../../src/session/errors.ts';
import { nextStreamId } from '../../src/session/stream-id.ts';
import { virtualTime } from '../support/virtual-time.ts';

const test = suite('a slow link, in virtual time');

const MIB = 1024 * 1024;
const NEVER = new AbortController().signal;
const REPORTS = { kind: MsgKind.POD_REPORTS };

async function startLink(
  context: Context,
  served: Partial<Device> = {},
  options: ModelOptions & { isBrokered?: boolean } = {},
) {
  const time = virtualTime(context);
  const received: Buffer[] = [];
  const endpoint = modelledDevice(
    {
      calls: { [CmdKind.POD_PUT]: (body) => (received.push(Buffer.from(body)), REPORTS), ...served.calls },
      streams: { [CmdKind.EXEC]: async (_, stream) => stream.start(), ...served.streams },
    },
    options,
  );
  const model = connectModel(endpoint, FIELD_LINK, options.isBrokered);
  await time.until(model.handshake);
  return { ...model, time, endpoint, received };
}

const put = (link: MoteletSession, payload: Uint8Array, signal?: AbortSignal) =>
  link.channel.call(
    { kind: CmdKind.POD_PUT, payload, signal, outlastsStall: true },
    MsgKind.POD_REPORTS,
    () => {},
  );
const exec = (link: MoteletSession) =>
  runStream(link, { sid: nextStreamId(), command: { kind: CmdKind.EXEC } }, NEVER);

/** Runs one exec after another until the work is done, and gives the longest that one took. */
async function slowestExecDuring(
  time: ReturnType<typeof virtualTime>,
  link: MoteletSession,
  work: Promise<unknown>,
) {
  let isDone = false;
  let slowestMs = 0;
  const done = work.finally(() => (isDone = true));
  while (!isDone) {
    const { error, ms } = await time.until(exec(link));
    assert.not(error);
    slowestMs = Math.max(slowestMs, ms);
    await time.pass(3000);
  }
  await done;
  return slowestMs;
}

for (const isBrokered of [false, true]) {
  const route = isBrokered ? 'through a broker' : 'directly';

  test(`${route}, a large command crosses once in small packets, while exec and small ones go on`, async (context) => {
    const { time, link, up, down, received } = await startLink(context, {}, { isBrokered });
    const large = seededBytes(MIB);
    const sending = put(link, large);
    await time.pass(20_000);
    for (const size of [600, 20_000])
      assert.ok((await time.until(put(link, seededBytes(size, 'small')))).ms < 20_000);
    assert.ok((await slowestExecDuring(time, link, sending)) < 6000);
    assert.equal(
      received.map(({ length }) => length),
      [600, 20_000, MIB],
    );
    assert.ok(received[2]!.equals(large));
    assert.ok(up.bytes + down.bytes < 1.2 * MIB, `${up.bytes + down.bytes} bytes`);
    assert.ok(down.largestPacket < 17 * 1024);
    assert.ok(performance.now() < (1.3 * MIB * 8000) / FIELD_LINK.bitsPerSecond, `${performance.now()} ms`);
  });

  test(`${route}, a large reply is paced too, and no deadline runs while it crosses`, async (context) => {
    const large = seededBytes(600_000);
    const calls = { [CmdKind.POD_LIST]: () => ({ ...REPORTS, payload: large }) };
    const { time, link, up } = await startLink(context, { calls }, { isBrokered });
    const listing = link.channel.call({ kind: CmdKind.POD_LIST }, MsgKind.POD_REPORTS, (body) => body);
    assert.ok((await slowestExecDuring(time, link, listing)) < 6000);
    assert.ok(large.equals(await listing));
    assert.ok(up.largestPacket < 17 * 1024);
  });
}

test('an upload that is cut again and again goes on where it was', async (context) => {
  const { time, endpoint, received, ...first } = await startLink(context);
  const large = seededBytes(500_000);
  let arrived = 0;
  let connections = 0;
  for (let model = first; received.length === 0 && connections++ < 20;) {
    put(model.link, large).catch(() => {});
    await time.pass(20_000);
    arrived += model.down.arrived;
    model.cut();
    model = connectModel(endpoint);
    await time.until(model.handshake);
  }
  assert.ok(connections > 4);
  assert.ok(received[0]?.equals(large));
  assert.ok(arrived < 1.2 * large.length, `${arrived} bytes`);
});

test('what several commands share crosses once', async (context) => {
  const { time, link, down, received } = await startLink(context);
  const shared = seededBytes(300_000);
  const payloads = ['a', 'bb', 'ccc'].map((name) =>
    Buffer.concat([Buffer.from(name), shared, Buffer.from(name)]),
  );
  assert.not((await time.until(Promise.all(payloads.map((payload) => put(link, payload))))).error);
  assert.ok(Buffer.concat(received).equals(Buffer.concat(payloads)));
  assert.ok(down.bytes < 1.3 * shared.length, `${down.bytes} bytes`);
});

test('an upload that is taken back stops using the link', async (context) => {
  const { time, link, down, received } = await startLink(context);
  const deletion = new AbortController();
  const sending = put(link, seededBytes(MIB), deletion.signal);
  await time.pass(10_000);
  deletion.abort();
  assert.match((await time.until(sending)).error.message, 'taken back');
  await time.pass(300_000);
  assert.ok(down.bytes < 100_000);
  assert.equal(received, []);
});

test('a pod that is taken back while it waits for the link is not sent', async (context) => {
  const { time, link, received, stall, resume } = await startLink(context);
  const deletion = new AbortController();
  stall();
  const sending = Array.from({ length: 10 }, () =>
    put(link, seededBytes(3000), deletion.signal).then(
      () => true,
      () => false,
    ),
  );
  await time.pass(1000);
  deletion.abort();
  resume();
  const { value: wereSent } = await time.until(Promise.all(sending));
  await time.pass(60_000);
  assert.equal([wereSent!.filter(Boolean).length, received.length], [3, 3]);
});

test('a hundred pods and their reports at once delay no exec, and none times out', async (context) => {
  const calls = { [CmdKind.POD_PUT]: () => ({ ...REPORTS, payload: Buffer.alloc(4000) }) };
  const { time, link } = await startLink(context, { calls });
  const pods = Promise.all(Array.from({ length: 110 }, (_, pod) => put(link, seededBytes(3000, `${pod}`))));
  assert.ok((await slowestExecDuring(time, link, pods)) < 8000);
});

test('a copy in each direction delays no exec', async (context) => {
  const blob = seededBytes(300_000);
  let copied = 0;
  const sink = () => new Writable({ write: (bytes, _, done) => ((copied += bytes.length), done()) });
  const streams: Device['streams'] = {
    async [CmdKind.PORT_FORWARD](_, stream) {
      const input = sink();
      stream.start(input);
      await Promise.all([
        stream.write(MsgKind.DATA, blob),
        new Promise((resolve) => input.on('finish', resolve)),
      ]);
    },
  };
  const { time, link } = await startLink(context, { streams });
  const copy = runStream(
    link,
    {
      sid: nextStreamId(),
      command: { kind: CmdKind.PORT_FORWARD },
      stdout: sink(),
      onStart: (input) => void input.copyFrom(Readable.from([blob]), link).then(() => input.end()),
    },
    NEVER,
  );
  assert.ok((await slowestExecDuring(time, link, copy)) < 8000);
  assert.is(copied, 2 * blob.length);
});

test('an answer is awaited behind minutes of output from a device that paces nothing', async (context) => {
  const calls = { [CmdKind.IMAGE_LIST]: () => ({ kind: MsgKind.IMAGES }) };
  const { time, link, toGateway } = await startLink(context, { calls }, { capabilities: [] });
  toGateway(encodeEnvelope({ kind: MsgKind.DATA, sid: 5, payload: Buffer.alloc(MIB) }));
  const { error, ms } = await time.until(link.images.list());
  assert.not(error);
  assert.ok(ms > 150_000);
});

test('a long command is awaited while it crosses whole to a device that takes no slices', async (context) => {
  const calls = { [CmdKind.PERIPHERAL_OPERATE]: () => ({ kind: MsgKind.PERIPHERAL_OPERATION_RESULT }) };
  const { time, link } = await startLink(context, { calls }, { capabilities: [], givesUptime: false });
  const { error, ms } = await time.until(operate(link, 'display', 'show', { data: Buffer.alloc(400_000) }));
  assert.not(error);
  assert.ok(ms > 60_000);
});

test('a call that is never answered still ends, on an idle link and on a busy one', async (context) => {
  const calls = { [CmdKind.IMAGE_LIST]: () => new Promise<never>(() => {}) };
  const streams: Device['streams'] = {
    [CmdKind.LOGS]: (_, stream) => stream.write(MsgKind.DATA, Buffer.alloc(4 * MIB)),
  };
  const { time, link } = await startLink(context, { calls, streams });
  const idle = await time.until(link.images.list());
  assert.equal([idle.error.message, idle.ms], ['the device did not answer within 30 s', 30_000]);
  runStream(link, { sid: nextStreamId(), command: { kind: CmdKind.LOGS } }, NEVER).catch(() => {});
  const busy = await time.until(link.images.list());
  assert.is(busy.error.message, idle.error.message);
  assert.ok(busy.ms < 70_000);
});

test('readings alone do not put off the deadline of a device that answers nothing', async (context) => {
  const { time, link, down, endpoint } = await startLink(context);
  down.isStalled = true;
  const payload = encodeBody(wire.PeripheralStatusMsg, { name: 'fast', properties: { a: '1' } });
  for (let at = 0; at < 60_000; at += 600)
    setTimeout(() => endpoint.report({ kind: MsgKind.PERIPHERAL_STATUS, payload }), at);
  assert.is((await time.until(link.images.list())).ms, 30_000);
});

test('an answer that comes after its deadline is used', async (context) => {
  const { time, link, stall, resume } = await startLink(context);
  let statuses = 0;
  link.nodeInfo$.subscribe(() => statuses++);
  stall();
  assert.ok((await time.until(link.refresh())).error);
  resume();
  await time.pass(2000);
  assert.is(statuses, 1);
});

test('a status that was held up is not taken for a slow clock, and a clock that is set is noticed', async (context) => {
  let behindMs = 0;
  const status = () => ({
    kind: MsgKind.NODE_STATUS,
    payload: encodeBody(wire.NodeStatusMsg, { clockMs: Date.now() - behindMs }),
  });
  const { time, link, endpoint, up } = await startLink(context, {
    calls: { [CmdKind.NODE_INFO_GET]: status },
  });
  const skews = new Set<number>();
  link.nodeInfo$.subscribe(() => skews.add(link.clockSkewMs));
  up.isStalled = true;
  endpoint.report(status());
  const asking = link.refresh();
  await time.pass(25_000);
  up.resume();
  await time.until(asking);
  await time.pass(5000);
  assert.equal([...skews], [0]);
  for (behindMs of [60_000, -60_000, 0]) {
    endpoint.report(status());
    await time.pass(5000);
    assert.ok(Math.abs(link.clockSkewMs - behindMs) < 1000, `${link.clockSkewMs} ms`);
  }
});

test('a pod waits out a stall, and is not sent again', async (context) => {
  const { time, link, stall, resume, received } = await startLink(context);
  stall();
  const sending = Promise.all([put(link, seededBytes(3000)), put(link, seededBytes(50_000))]);
  await time.pass(80_000);
  resume();
  assert.not((await time.until(sending)).error);
  assert.equal(
    received.map(({ length }) => length),
    [3000, 50_000],
  );
});

test("a pod's command still ends if it is lost, and so is the question that follows it", async (context) => {
  const { time, link, down } = await startLink(context);
  down.isCut = true;
  const sending = put(link, seededBytes(100));
  await time.pass(40_000);
  down.isCut = false;
  assert.match((await time.until(sending)).error.message, 'did not answer');
});

test('late answers that never end are not all kept', async (context) => {
  const calls = { [CmdKind.IMAGE_LIST]: () => new Promise<never>(() => {}) };
  const { time, link, toGateway } = await startLink(context, { calls });
  const used: number[] = [];
  const sids = [nextStreamId(), nextStreamId(), nextStreamId()];
  const ask = (sid: number) =>
    link.channel.call({ kind: CmdKind.IMAGE_LIST }, MsgKind.IMAGES, () => used.push(sid), sid);
  await time.until(Promise.allSettled(sids.map(ask)));
  for (const slice of [{ payload: Buffer.alloc(1.5 * MIB) }, { seq: 1, complete: true }])
    for (const sid of sids) toGateway(encodeEnvelope({ kind: MsgKind.IMAGES, sid, ...slice }));
  await time.pass(1_000_000);
  assert.equal(used, sids.slice(1));
});

test('readings give way while reports wait for the link, and reports keep their order', async (context) => {
  const capabilities = ['pods', 'credit', ...ENDPOINT_CAPABILITIES];
  const { time, link, endpoint } = await startLink(context, {}, { capabilities });
  const heard: string[] = [];
  link.pods!.events$.subscribe(({ uid }) => heard.push(uid));
  const uids = Array.from({ length: 60 }, (_, index) => `${index}`);
  for (const uid of uids) {
    const message = 'x'.repeat(Number(uid) % 7 ? 300 : 9000);
    assert.ok(
      endpoint.report({ kind: MsgKind.POD_EVENT, payload: encodeBody(wire.PodEventMsg, { uid, message }) }),
    );
  }
  assert.not(endpoint.report({ kind: MsgKind.PERIPHERAL_STATUS }));
  await time.pass(60_000);
  assert.equal(heard, uids);
  assert.ok(endpoint.report({ kind: MsgKind.PERIPHERAL_STATUS }));
});

test('a command that a device or a broker could not take is refused, with the limit', async (context) => {
  const { time, link, kinds } = await startLink(context, {}, { capabilities: [], maxPacketBytes: 256 });
  const brokered = connectModel(modelledDevice({}, { capabilities: [] }), FIELD_LINK, true);
  await time.until(brokered.handshake);
  for (const [each, size, limit] of [
    [link, 250, 'over the 256 that the device can take'],
    [brokered.link, 70_000, 'over the 65536 that go through the broker'],
  ] as const) {
    const { error } = await time.until(operate(each, 'display', 'show', { data: Buffer.alloc(size) }));
    assert.instance(error, TooLargeError);
    assert.match(error.message, limit);
  }
  assert.equal([kinds, brokered.kinds], [[CmdKind.NODE_INFO_GET], [CmdKind.NODE_INFO_GET]]);
});

test('a device with small packets gets a long command in slices that fit', async (context) => {
  const { time, link, down, received } = await startLink(context, {}, { maxPacketBytes: 256 });
  assert.not((await time.until(put(link, seededBytes(3000)))).error);
  assert.ok(received[0]!.equals(seededBytes(3000)));
  assert.ok(down.largestPacket < 256 + 55);
});

test.run();
