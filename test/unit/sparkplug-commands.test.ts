import * as assert from 'uvu/assert';
import { get, interpreterOf, operate, set, write, type Target } from '../../src/stock/commands.ts';
import { NotSent, Unconfirmed, Unsupported } from '../../src/stock/errors.ts';
import type { Checkpoint, Job } from '../../src/stock/interpreter.ts';
import { shownValue } from '../../src/stock/known-thing.ts';
import { NEVER } from '../support/stock/site.ts';
import { control, decode, int32, plant, properties, TYPE } from '../support/stock/sparkplug.ts';
import { suite } from '../support/suite.ts';

const test = suite('Sparkplug: writes, operations and restarts');
const METRICS = [int32('A', 1, 1), control('Device Control/Reboot', 2)];

const failureOf = (promise: Promise<unknown>) =>
  promise.then(
    () => assert.unreachable('it succeeded'),
    (error) => error,
  );
const restart = (target: Target, job: Job) => interpreterOf(target).restart!(target.thing.id, job);
const resume = ({ host, thing }: Target, checkpoint: Checkpoint | undefined, job: Job) =>
  host.interpreters.get('sparkplug')!.resume!(thing.id, checkpoint!, job);

function watch(promise: Promise<unknown>) {
  const watched = { outcome: 'waiting' };
  promise.then(
    () => (watched.outcome = 'proved'),
    (error) => (watched.outcome = `${error.constructor.name}: ${error.message}`),
  );
  return watched;
}

test('a write has the name, the alias, the datatype, a time and no seq, and only data confirms it', async (context) => {
  const { site, time, oven, data } = plant(context, METRICS);
  const setting = watch(set(oven(), 'a', '-2', NEVER));
  assert.is(site.sent[0]?.topic, 'spBv1.0/Plant/DCMD/Line1/Oven');
  assert.equal(decode(site.sent[0]!.payload), {
    timestamp: String(Date.now()),
    metrics: [{ name: 'A', alias: '1', type: TYPE.Int32, int: 4294967294 }],
  });
  data({ alias: 1, int: 4294967294, historical: true });
  await time.pass(1000);
  assert.is(setting.outcome, 'waiting');
  data({ alias: 1, int: 4294967294 });
  await time.pass(0);
  assert.equal([setting.outcome, site.sent.length], ['proved', 1]);
});

test('each datatype is written in its field, and is confirmed although it is rounded', async (context) => {
  const cases: [type: string, born: object, text: string, wire: object][] = [
    ['Int8', { int: 0 }, '-128', { int: 4294967168 }],
    ['Int64', { long: 0 }, '-9223372036854775807', { long: '9223372036854775809' }],
    ['UInt64', { long: 0 }, '18446744073709551615', { long: '18446744073709551615' }],
    ['UInt32', { int: 0 }, '4294967295', { int: 4294967295 }],
    ['UInt32', { long: 0 }, '7', { long: '7' }],
    ['UInt32', { isNull: true }, '7', { int: 7, long: '7' }],
    ['Float', { float: 0 }, '0.123456789', { float: Math.fround(0.123456789) }],
    ['Float', { float: 0 }, '16777217', { float: 16777216 }],
    ['Double', { double: 0 }, '12345678901234567890', { double: 12345678901234567000 }],
    ['Boolean', { boolean: true }, 'false', { boolean: false }],
    ['String', { string: 'a' }, '', { string: '' }],
    ['DateTime', { long: 0 }, '1970-01-01T01:00:01+01:00', { long: '1000' }],
  ];
  const { node, time, oven, data } = plant(
    context,
    cases.map(([type, born], at) => ({ name: `m${at}`, type: TYPE[type], ...born })),
  );
  for (const [at, [type, , text, wire]] of cases.entries()) {
    const setting = watch(set(oven(), `m${at}`, text, NEVER));
    const command = node.commands('DCMD', 'Oven').at(-1);
    assert.equal(command, { name: `m${at}`, type: TYPE[type], ...wire });
    await time.pass(0);
    assert.is(setting.outcome, 'waiting');
    data(command);
    await time.pass(0);
    assert.is(setting.outcome, 'proved', `${type} ${text}`);
    assert.is(shownValue(oven().thing.properties.get(`m${at}`)!, text), text);
  }
  assert.is(shownValue(oven().thing.properties.get('m6')!, '0.1234567'), '0.12345679');
});

test('what does not fit the datatype, the range or readOnly is not sent', async (context) => {
  const range = (low: number, high: number) =>
    properties({
      engUnit: { type: TYPE.String, string: '°C' },
      engLow: { type: TYPE.Double, double: low },
      engHigh: { type: TYPE.Float, float: high },
    });
  const { site, oven } = plant(context, [
    ...['Int8', 'UInt16', 'Int64', 'UInt64', 'Float', 'DateTime', 'Int8Array'].map((name) => ({
      name,
      type: TYPE[name],
    })),
    { ...int32('Fixed', 1), properties: properties({ readOnly: { type: TYPE.Boolean, boolean: true } }) },
    { ...int32('Ranged', 1), properties: range(-5, 21.1) },
    { ...int32('Unranged', 1), properties: range(0, 0) },
  ]);
  for (const [name, text, message] of [
    ['int8', '128', 'int8 takes a whole number from -128 to 127 (Int8), not 128'],
    ['int8', '1.5', 'a whole number'],
    ['uint16', '-1', 'from 0 to 65535'],
    ['int64', '9223372036854775808', 'to 9223372036854775807'],
    ['int64', '9007199254740993.5', 'a whole number'],
    ['uint64', '18446744073709551616', 'to 18446744073709551615'],
    ['float', '1e39', 'what fits a Float'],
    ['datetime', '2030-02-30T00:00:00Z', 'a time from 1970 on'],
    ['datetime', '2030-01-01T00:00:00', 'a time from 1970 on'],
    ['int8array', '[1]', 'cannot be written'],
    ['fixed', '2', 'cannot be written'],
    ['ranged', '-6', 'at least -5'],
    ['ranged', '22', 'at most 21.1,'],
  ] as const) {
    const error = await failureOf(write(oven(), name, text, NEVER));
    assert.instance(error, Unsupported);
    assert.match(error.message, message);
  }
  assert.equal([site.sent, oven().thing.properties.get('ranged')?.description.unit], [[], '°C']);
  await write(oven(), 'unranged', '5', NEVER);
  assert.is(site.sent.length, 1);
});

test('a member is written inside its instance, and an alias of two metrics is not used', async (context) => {
  const instance = { name: 'M1', alias: 5, type: TYPE.Template };
  const { node, oven } = plant(context, [
    { ...instance, template: { ref: 'Motor', metrics: [int32('RPM', 1), int32('Amps', 1)] } },
    int32('A', 1, 0),
    int32('B', 1, 0),
  ]);
  await write(oven(), 'm1-rpm', '9', NEVER);
  await write(oven(), 'a', '9', NEVER);
  const rpm = { name: 'RPM', type: TYPE.Int32, int: 9 };
  assert.equal(node.commands('DCMD', 'Oven'), [
    { ...instance, alias: '5', template: { ref: 'Motor', isDefinition: false, metrics: [rpm] } },
    { ...rpm, name: 'A' },
  ]);
});

test('a write never leaves with the alias of an earlier birth', async (context) => {
  const { site, node, births, oven } = plant(context, METRICS);
  node.birth();
  const during = write(oven(), 'a', '2', NEVER);
  node.publish('DBIRTH', 'Oven', [int32('A', 1, 8)]);
  await during;
  assert.is(node.commands('DCMD', 'Oven')[0].alias, '8');

  site.newSession();
  births();
  const unheard = failureOf(write(oven(), 'a', '3', NEVER));
  births();
  node.subscribe();
  assert.instance(await unheard, NotSent);
  assert.is(site.sent.length, 1);
});

test('a control is an operation: true without data, and otherwise its data', async (context) => {
  const { node, line } = plant(context);
  node.birth([{ name: 'Node Control/Scan Rate', type: TYPE.Int64, long: 1000 }]);
  await operate(line(), 'node-control-reboot', '', NEVER);
  await operate(line(), 'node-control-scan-rate', '500\n', NEVER);
  assert.instance(await failureOf(operate(line(), 'node-control-scan-rate', '', NEVER)), Unsupported);
  assert.equal(node.commands('NCMD'), [
    { name: 'Node Control/Reboot', type: TYPE.Boolean, boolean: true },
    { name: 'Node Control/Scan Rate', type: TYPE.Int64, long: '500' },
  ]);
});

test('get asks for one rebirth however many wait, and for the next no sooner than 5 s later', async (context) => {
  const { time, node, births, oven } = plant(context, METRICS);
  const getting = Promise.all([get(oven(), ['a'], NEVER), get(oven(), [], NEVER)]);
  node.birth();
  node.publish('DBIRTH', 'Oven', [int32('A', 2)]);
  assert.equal([await getting, node.rebirths], [[[['a', '2']], [['a', '2']]], 1]);
  const again = get(oven(), ['a'], NEVER);
  await time.pass(4999);
  assert.is(node.rebirths, 1);
  await time.pass(1);
  assert.is(node.rebirths, 2);
  births();
  assert.equal(await again, [['a', '1']]);
});

test("on a site's broker get asks for nothing while nothing is missing", async (context) => {
  const { site, oven } = plant(context, METRICS, { isShared: true });
  assert.equal([await get(oven(), ['a'], NEVER), site.sent], [[['a', '1']], []]);
});

test('a restart is proved by a death and then a birth, and not by a rebirth', async (context) => {
  const { site, time, node, births, line } = plant(context, METRICS);
  const job = site.job();
  const restarting = watch(restart(line(), job));
  await time.pass(0);
  births();
  await time.pass(1000);
  node.die();
  await time.pass(1000);
  assert.is(restarting.outcome, 'waiting');
  node.connect();
  births();
  await time.pass(0);
  assert.is(restarting.outcome, 'proved');
  assert.equal(node.commands('NCMD'), [{ name: 'Node Control/Reboot', type: TYPE.Boolean, boolean: true }]);
  assert.match(job.lines.at(-1)!, 'a link that dropped after the command would look the same');
});

test('a restart goes on in the next session, and sends nothing again', async (context) => {
  const { site, time, node, births, line } = plant(context, METRICS);
  const job = site.job();
  const first = failureOf(restart(line(), job));
  await time.pass(0);
  site.newSession();
  assert.instance(await first, Unconfirmed);
  const resumed = watch(resume(line(), job.saved, site.job()));
  node.connect();
  await time.pass(1000);
  assert.is(resumed.outcome, 'waiting');
  births();
  await time.pass(0);
  assert.equal([resumed.outcome, site.sent.length], ['proved', 1]);
});

test('a restart whose command may never have left is not proved by the reconnect', async (context) => {
  const { site, births, line } = plant(context, METRICS);
  const resumed = failureOf(resume(line(), { bdSeq: '0' }, site.job()));
  births();
  assert.instance(await resumed, Unconfirmed);
});

test("on a site's broker a resumed restart needs a death, or another bdSeq", async (context) => {
  const { site, time, node, births, line } = plant(context, METRICS, { isShared: true });
  site.newSession();
  const resumed = watch(resume(line(), { bdSeq: '0', isSent: true }, site.job()));
  births();
  await time.pass(1000);
  assert.is(resumed.outcome, 'waiting');
  node.bdSeq++;
  births();
  await time.pass(0);
  assert.is(resumed.outcome, 'proved');
});

test("a device's restart needs its own DDEATH, and not its node's reconnect", async (context) => {
  const { site, time, node, births, oven } = plant(context, METRICS);
  const job = site.job();
  const first = watch(restart(oven(), job));
  await time.pass(0);
  node.die();
  node.connect();
  births();
  await time.pass(1000);
  node.publish('DDEATH', 'Oven');
  await time.pass(1000);
  assert.is(first.outcome, 'waiting');
  site.newSession();
  const resumed = resume(oven(), job.saved, site.job());
  births();
  await resumed;
  assert.equal(node.commands('DCMD', 'Oven'), [
    { name: 'Device Control/Reboot', alias: '2', type: TYPE.Boolean, boolean: true },
  ]);
});

test('a restart says what did not come, is not sent after a death, and needs its metric', async (context) => {
  const { site, time, node, births, line, oven } = plant(context, [int32('A', 1)]);
  assert.instance(await failureOf(restart(oven(), site.job())), Unsupported);
  const late = failureOf(restart(line(), site.job()));
  node.die();
  births();
  assert.instance(await late, NotSent);
  assert.equal(site.sent, []);
  const ignored = await time.until(restart(line(), site.job(site.host.afterSilence(1000))));
  assert.match(ignored.error.message, 'its NDEATH did not come');
  assert.not('update' in interpreterOf(line()));
});

test.run();
