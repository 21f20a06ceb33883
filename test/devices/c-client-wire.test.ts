import { createHash } from 'node:crypto';
import * as assert from 'uvu/assert';
import { CmdKind, encodeBody, wire, type Envelope } from '../../src/protocol/envelope.ts';
import { suite } from '../support/suite.ts';
import { buildWireHost } from './c-build.ts';
import { command, ensureBody, execBody, FIRST_SID, startWireHost } from './wire-host.ts';

const test = suite('the C client on a scripted link');
const GONE = 'ERROR #0! NOT_FOUND no such job';
let program: string;

test.before(async () => (program = await buildWireHost()));

test('a job keeps the variables that it lists, out of a megabyte of others', async (context) => {
  const host = await startWireHost(context, program);
  await host.exec(1, ['greet', 'Ada'], { envs: { BIG: 'x'.repeat(2 ** 20), GREETING: 'Grüß dich' } });
  assert.equal(await host.poll(), [
    'DATA #0',
    'DATA #1 Grüß dich',
    'DATA #2 ,',
    'DATA #3 Ada',
    'DATA #4',
    'DATA #5!',
  ]);
  await host.exec(2, ['greet']);
  assert.equal(await host.poll(), ['DATA #0', 'STDERR #1 usage: greet NAME', 'ERROR #2! 2']);
});

test('what does not fit or is unknown is refused with its cause, and never cut', async (context) => {
  const host = await startWireHost(context, program);
  const refusals: [Parameters<typeof execBody>, RegExp][] = [
    [[['sh', '-c', 'x'.repeat(9000)]], /128 sh: command not found/],
    [[[]], /128 command not found/],
    [[['a'.repeat(500)]], /128 a{64}\.\.\.: command not found/],
    [[['café']], /128 caf\.\.\.: command not found/],
    [[['greet', 'x'.repeat(186)]], /128 greet: .*MOTELET_JOB_BYTES/],
    [[['greet', 'a'], { envs: { GREETING: 'x'.repeat(200) } }], /128 .*MOTELET_JOB_BYTES/],
    [[['greet', ...Array<string>(8).fill('a')]], /128 .*MOTELET_MAX_ARGS/],
    [[['greet', 'a\0b']], /128 .*NUL/],
    [[['greet', 'a'], { stdin: true }], /128 .*no standard input/],
    [[['greet', 'a'], { job: false }], /NOT_SUPPORTED .*only jobs/],
  ];
  for (const [body, cause] of refusals) assert.match((await host.exec(1, ...body)).join(), cause);
  const cut = command(CmdKind.EXEC, 1, execBody(['greet', 'Ada'])).subarray(0, -3);
  assert.match((await host.receive(cut)).join(), /^ERROR #0! 128 .*MQTT buffer/);
  for (const kind of [CmdKind.LOGS, 999])
    assert.match((await host.send(kind)).join(), /^ERROR #0! NOT_SUPPORTED/);
  assert.equal(await host.poll(), []);
  assert.equal(await host.exec(1, ['greet', 'x'.repeat(185)]), []);
  assert.equal(await host.exec(2, ['stubborn']), []);
  assert.match((await host.exec(3, ['stubborn'])).join(), /128 .*busy: MOTELET_MAX_JOBS/);
});

test('a repeated sid never runs twice: not while it runs, once ended, or once forgotten', async (context) => {
  const host = await startWireHost(context, program);
  const words = ['count', '0', '0'];
  for (let sid = 1; sid <= 20; sid++) {
    assert.equal([await host.exec(sid, words), await host.exec(sid, words)], [[], []]);
    assert.equal(await host.poll(), ['DATA #0', 'DATA #1!']);
  }
  assert.match((await host.exec(1, words)).join(), /128 .*may have run already/);
  await host.disconnect();
  await host.connect();
  assert.equal([await host.exec(20, words), await host.poll()], [[], []]);
});

test('TERM asks, KILL and SESSION_CLOSE insist, and NONE tells the truth', async (context) => {
  const host = await startWireHost(context, program);
  await host.exec(1, ['stubborn']);
  assert.is((await host.poll()).join('').split('\0').length - 1, 1200);
  assert.equal([await host.signal(1, 'TERM'), await host.poll()], [['DONE #0!'], []]);
  assert.equal([await host.signal(1, 'NONE'), await host.signal(9, 'NONE')], [['DONE #0!'], [GONE]]);
  await host.signal(1, 'KILL');
  await host.signal(1, 'TERM');
  assert.equal(await host.poll(), ['ERROR #4! 137']);

  await host.exec(2, ['count', '9', '0']);
  await host.poll();
  await host.send(CmdKind.SESSION_CLOSE, undefined, 2);
  assert.equal(await host.poll(), []);
  assert.is((await host.signal(2, 'NONE')).at(-1), GONE);

  await host.exec(3, ['greet', 'never']);
  await host.signal(3, 'TERM');
  assert.equal(await host.poll(), ['DATA #0', 'ERROR #1! 143']);
});

test('a result waits for a link, and is sent again to a gateway that missed it', async (context) => {
  const host = await startWireHost(context, program);
  await host.exec(1, ['count', '1', '10', '5']);
  await host.poll();
  await host.disconnect();
  assert.equal(await host.poll(10), []);
  await host.connect();
  await host.refusePublishing(true);
  assert.equal([await host.poll(20), await host.signal(1, 'NONE')], [[], ['!lost']]);
  await host.refusePublishing(false);
  assert.equal([await host.poll(30), await host.poll(40)], [['ERROR #2! 5'], []]);
  assert.equal(await host.signal(1, 'NONE'), ['ERROR #2! 5', GONE]);
});

test('reports keep to the dead band and the interval, also as the clock wraps', async (context) => {
  const host = await startWireHost(context, program);
  const start = 2 ** 32 - 1500;
  await host.poll(start);
  await host.ensure({ properties: [{ name: 'temperature', deadBand: 0.3 }], sampleMs: 10, reportMs: 1000 });
  const steps: [atMs: number, tenths: string, report?: string][] = [
    [1000, '187'],
    [1100, '188'],
    [1200, '189', 'CONNECTED temperature=18.9'],
    [1300, '300'],
    [2190, '301'],
    [2200, '302', 'CONNECTED temperature=30.2'],
    [4000, '299'],
    [5000, 'broken', 'ERRORED temperature: the probe does not answer temperature=30.2'],
    [7000, 'broken'],
    [8000, '302', 'CONNECTED temperature=30.2'],
  ];
  for (const [atMs, tenths, report] of steps) {
    await host.operate('simulate', tenths);
    assert.equal(
      await host.poll(start + atMs),
      report ? [`PERIPHERAL_STATUS #0! boiler ${report}`] : [],
      `${atMs}`,
    );
  }
});

test('peripherals are ensured, operated, listed and deleted, or say why not', async (context) => {
  const host = await startWireHost(context, program);
  const setpoint = (desired: string) => ({ properties: [{ name: 'setpoint', desired }] });
  const cases: [wire.PeripheralEnsureCmd.$Properties, RegExp][] = [
    [{ connector: { target: 'fan' } }, /ERRORED fan: .*no such connector.target/],
    [{ name: 'n'.repeat(253) }, /ERRORED .*MOTELET_NAME_BYTES/],
    [{ properties: [{ name: 'colour' }] }, /ERRORED colour: .*no such property/],
    [{ properties: [{ name: 'temperature', desired: '' }] }, /ERRORED temperature: it is read-only/],
    [{ properties: Array.from({ length: 17 }, () => ({ name: 'setpoint' })) }, /MOTELET_MAX_PROPERTIES/],
    [setpoint('1'.repeat(24)), /ERRORED setpoint: .*MOTELET_VALUE_BYTES/],
    [setpoint('99'), /ERRORED setpoint: it must be from 0 to 90 setpoint=20/],
    [setpoint('55'), /CONNECTED setpoint=55$/],
    ...['b', 'c', 'd'].map((name): [object, RegExp] => [{ name }, /CONNECTED$/]),
    [{ name: 'e' }, /ERRORED .*MOTELET_MAX_PERIPHERALS/],
  ];
  for (const [spec, status] of cases) assert.match((await host.ensure(spec)).join(), status);
  assert.equal(await host.operate('heat'), ['PERIPHERAL_OPERATION_RESULT #0! 55.0']);
  assert.match((await host.operate('melt')).join(), /NOT_FOUND melt: .*no such operation/);
  const names = encodeBody(wire.PeripheralDeleteCmd, { peripheralNames: ['b', 'c', 'd', 'z'] });
  assert.match(
    (await host.send(CmdKind.PERIPHERAL_DELETE, names)).join(),
    /b REMOVED.*c REMOVED.*d REMOVED.*#3!$/,
  );
  assert.equal(await host.send(CmdKind.PERIPHERAL_LIST), [
    'PERIPHERAL_STATUS_LIST #0 boiler CONNECTED setpoint=55',
    'PERIPHERAL_STATUS_LIST #1!',
  ]);
});

test('it is sleepy only after its jobs and its news, and sleeps only if it asked', async (context) => {
  const host = await startWireHost(context, program);
  assert.equal(await host.send(CmdKind.SLEEP), []);
  await host.ensure({ properties: [{ name: 'temperature' }], sampleMs: 10 });
  await host.operate('heat');
  await host.exec(1, ['count', '1', '100']);
  await host.requestSleep();
  assert.equal(await host.poll(10), ['DATA #0', 'DATA #1 1']);
  assert.equal(await host.poll(110), [
    'DATA #2!',
    'PERIPHERAL_STATUS #0! boiler CONNECTED temperature=20.0',
    'STATE #0! SLEEPY',
  ]);
  await host.disconnect();
  await host.connect();
  assert.equal([await host.poll(120), await host.poll(130)], [['STATE #0! SLEEPY'], []]);
  assert.equal([await host.send(CmdKind.SLEEP), await host.poll(140)], [['!sleep'], []]);
});

const joined = (envelopes: Envelope[]) => Buffer.concat(envelopes.map(({ payload }) => payload));

test("an operation's callback may overwrite the command, and a result that it has cut is an error", async (context) => {
  const host = await startWireHost(context, program);
  await host.ensure({ connector: { target: 'horn' } });
  assert.equal(await host.operate('shout'), ['ERROR #0! COMMON shout: it is hoarse']);
  assert.equal(await host.operate('shout', 'x'.repeat(23)), [
    `PERIPHERAL_OPERATION_RESULT #0! ${'a'.repeat(23)}`,
  ]);
  assert.match((await host.operate('shout', 'x'.repeat(30))).join(), /it ran, but .*MOTELET_VALUE_BYTES/);
});

test('a command that comes past its expiry does nothing, also as the clock wraps', async (context) => {
  const host = await startWireHost(context, program);
  const late = ['ERROR #0! EXPIRED the command came too late'];
  const start = 2 ** 32 - 500;
  await host.poll(start);
  await host.ensure({ properties: [{ name: 'setpoint' }, { name: 'temperature' }] });
  assert.equal(await host.send(CmdKind.PING), ['DONE #0!']);
  const expiry = host.envelopes[0]!.timeMs! + 1000;
  const heat = encodeBody(wire.PeripheralOperateCmd, { peripheralName: 'boiler', operationId: 'heat' });
  const setpoint = ensureBody({ properties: [{ name: 'setpoint', desired: '80' }] });
  await host.poll(start + 1000);
  assert.equal(await host.receive(command(CmdKind.EXEC, 1, execBody(['greet', 'Ada']), expiry)), []);
  assert.equal(await host.poll(start + 1001), late, 'it came in time, and was to start too late');
  assert.equal(await host.receive(command(CmdKind.EXEC, 2, execBody(['greet', 'Ada']), expiry)), late);
  assert.equal(await host.receive(command(CmdKind.PERIPHERAL_OPERATE, 3, heat, expiry)), late);
  assert.equal(await host.receive(command(CmdKind.PERIPHERAL_ENSURE, 4, setpoint, expiry)), late);

  await host.setClock(start + 9000);
  assert.equal(await host.receive(command(CmdKind.PERIPHERAL_OPERATE, 5, heat, expiry + 7999)), late);
  assert.match((await host.send(CmdKind.PERIPHERAL_LIST)).join(), 'setpoint=20 temperature=18.5');
  assert.equal(await host.receive(command(CmdKind.PERIPHERAL_OPERATE, 6, heat, expiry + 8000)), [
    'PERIPHERAL_OPERATION_RESULT #0! 20.0',
  ]);
});

test('after REJECT it holds output back for the next gateway', async (context) => {
  const host = await startWireHost(context, program);
  await host.exec(1, ['count', '1', '0']);
  assert.equal([await host.send(CmdKind.REJECT), await host.poll()], [[], []]);
  await host.connect();
  assert.equal(await host.poll(), ['DATA #0', 'DATA #1 1']);
});

test('what a small MQTT buffer refuses goes in slices', async (context) => {
  const host = await startWireHost(context, program);
  const names = ['a', 'b'].map((letter) => letter.repeat(63));
  const properties = [{ name: 'setpoint' }, { name: 'temperature' }];
  await host.limitPayloads(100);
  await host.setMaxPacketBytes(128);
  assert.equal(await host.connect(), []);
  assert.is(wire.NodeStatusMsg.decode(joined(host.envelopes)).agent!.maxPacketBytes, 128);
  for (const name of names) await host.ensure({ name, properties });
  await host.send(CmdKind.PERIPHERAL_LIST);
  const { peripherals } = wire.PeripheralStatusListMsg.decode(joined(host.envelopes));
  assert.equal(
    peripherals.map(({ name }) => name),
    names,
  );
  assert.equal(
    host.envelopes.map(({ seq, complete }) => [seq, complete]),
    host.envelopes.map((_, at, all) => [at, at === all.length - 1]),
  );
  await host.exec(1, ['x'.repeat(64)]);
  assert.match(wire.ErrorMsg.decode(joined(host.envelopes)).description, /^command not found/);
  await host.exec(2, ['stubborn']);
  await host.poll();
  assert.is(joined(host.envelopes).length, 1200);
});

test('a report that broke off between its slices is not joined to the next', async (context) => {
  const host = await startWireHost(context, program);
  await host.limitPayloads(80);
  await host.exec(1, ['problems', '2']);
  // The job's start and end, the mark, and one slice.
  await host.refuseAfter(4);
  await host.poll();
  assert.equal([host.envelopes.at(-1)!.sid, host.envelopes.at(-1)!.complete], [0, false]);
  await host.refusePublishing(false);
  await host.poll();
  const [mark, ...slices] = host.envelopes;
  assert.equal([mark!.seq, mark!.complete, mark!.payload.length], [0, true, 0]);
  assert.is(wire.NodeStatusMsg.decode(joined(slices)).extInfo.length, 2);
});

/** Damages bytes in a way that depends only on the seed. */
function damage(valid: Uint8Array, seed: number) {
  const dice = createHash('sha256').update(String(seed)).digest();
  const at = dice.readUInt16BE(0) % (valid.length + 1);
  const inserts = [
    dice.subarray(8, 9),
    dice.subarray(8),
    Buffer.from('ffffffffffffffffff01', 'hex'),
    Buffer.of(),
  ];
  const rest = dice[4]! < 32 ? Buffer.of() : valid.subarray(at + (dice[3]! % 3));
  return Buffer.concat([valid.subarray(0, at), inserts[dice[2]! % inserts.length]!, rest]);
}

test('20,000 seeded malformed commands get readable answers and no sanitizer report', async (context) => {
  const host = await startWireHost(context, program);
  const properties = [
    { name: 'temperature', deadBand: 0.5 },
    { name: 'setpoint', desired: '40' },
  ];
  const operate = { peripheralName: 'boiler', operationId: 'simulate', data: Buffer.from('215') };
  const valid: [CmdKind, Uint8Array][] = [
    [CmdKind.NODE_INFO_GET, encodeBody(wire.NodeInfoGetCmd, { kind: 1 })],
    [CmdKind.EXEC, execBody(['greet', 'Ada'], { envs: { GREETING: 'Hi', PATH: '/bin' } })],
    [CmdKind.SIGNAL, encodeBody(wire.SignalCmd, { sid: FIRST_SID, signal: 9 })],
    [CmdKind.PERIPHERAL_ENSURE, ensureBody({ properties, sampleMs: 1, reportMs: 1 })],
    [CmdKind.PERIPHERAL_OPERATE, encodeBody(wire.PeripheralOperateCmd, operate)],
    [CmdKind.PERIPHERAL_LIST, encodeBody(wire.PeripheralListCmd, { peripheralNames: ['boiler'] })],
    [CmdKind.PERIPHERAL_DELETE, encodeBody(wire.PeripheralDeleteCmd, { peripheralNames: ['boiler'] })],
  ];
  for (let seed = 0; seed < 20_000; seed++) {
    const [kind, body] = valid[seed % valid.length]!;
    const sid = 1000 + seed;
    await host.receive(
      seed % 3 ? command(kind, sid, damage(body, seed)) : damage(command(kind, sid, body), seed),
    );
    if (seed % 5 === 0) await host.poll(seed);
    if (seed % 100 === 0) await host.disconnect().then(host.connect);
  }
  assert.equal(await host.connect(), ['NODE_STATUS #0! kill,ping']);
});

test.run();
