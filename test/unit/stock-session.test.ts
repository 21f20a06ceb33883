import * as assert from 'uvu/assert';
import { GOODBYE } from '../../src/broker/connection.ts';
import { seenTopics } from '../../src/controllers/edge-devices/seen-topics.ts';
import { fieldsToFollow } from '../../src/controllers/peripherals/discovered-spec.ts';
import { DevicePeripherals } from '../../src/controllers/peripherals/device-peripherals.ts';
import { DescriptionStore } from '../../src/dialects/stock/description-store.ts';
import { sampleOf } from '../../src/dialects/stock/sample.ts';
import { FLOODING } from '../../src/session/flooding.ts';
import { STOCK_DIALECTS } from '../../src/stock/recognised/dialects.ts';
import { byName } from '../../src/stock/names.ts';
import { seededBytes } from '../support/seeded-bytes.ts';
import { oneObjectApi, openSession, OWNER } from '../support/stock/session.ts';
import { suite, type Context } from '../support/suite.ts';
import { virtualTime } from '../support/virtual-time.ts';

const test = suite("a stock device's session");

async function startLamp(context: Context) {
  const time = virtualTime(context);
  const api = oneObjectApi();
  const lamp = openSession(api);
  lamp.publish('is/a', 'Lamp');
  lamp.publish('boot', '1');
  await lamp.start();
  return { time, api, lamp, reports: () => lamp.news.flatMap(({ reports }) => reports) };
}

test("a name is the device's own id, and two that would collide do not depend on their order", () => {
  const names = (...ids: string[]) => Object.fromEntries(byName(ids, (id) => id));
  assert.equal(names('Inputs/Temp', 'switch:0.output', '1_wire'), {
    'inputs-temp': 'Inputs/Temp',
    'switch-0-output': 'switch:0.output',
    '1-wire': '1_wire',
  });
  const awkward = ['a_b', 'A b', '温度', 'x'.repeat(100)];
  assert.equal(names(...awkward), names(...awkward.toReversed()));
  assert.is(
    Object.keys(names(...awkward)).filter((name) => /^[a-z0-9][a-z0-9-]{0,62}$/.test(name)).length,
    4,
  );
});

test('descriptions reach another replica, and the same ones again cost no write', async (context) => {
  const { api, lamp } = await startLamp(context);
  await lamp.store.flushAll();
  const next = openSession(api);
  const infos: any[] = [];
  next.session.nodeInfo$.subscribe(({ info }) => infos.push(info));
  await next.start();
  assert.equal(
    [infos[0].system.osImage, next.news[0]!.discovered[0]!.properties![0]!.name],
    ['Lamp', 'level'],
  );
  next.publish('is/a', 'Lamp');
  await next.store.flushAll();
  assert.is(api.writes, 1);
});

test("two replicas keep each other's changes, and what could not be written waits for the next session", async (context) => {
  virtualTime(context);
  const api = oneObjectApi();
  const [one, other] = [new DescriptionStore(api), new DescriptionStore(api)] as const;
  const problems: unknown[] = [];
  one.change(OWNER, 'a', '1', (problem) => problems.push(problem));
  other.change(OWNER, 'b', '2', () => {});
  api.isDown = true;
  await one.flushAll();
  api.isDown = false;
  assert.equal([...(await one.load(OWNER))], [['a', '1']]);
  await Promise.all([one.flush(OWNER), other.flush(OWNER)]);
  assert.equal(Object.fromEntries(await new DescriptionStore(api).load(OWNER)), { a: '1', b: '2' });
  assert.is((await other.load({ ...OWNER, uid: 'made-again' })).size, 0);
  one.change(OWNER, 'noise', seededBytes(1_500_000).toString('base64'), (problem) => problems.push(problem));
  await one.flushAll();
  assert.match(problems.join('|'), /API server is away\|\|compressed, they are over the limit/);
});

test('a client that publishes and leaves at once is heard, when its Peripheral comes late too', async (context) => {
  const { time, lamp, reports } = await startLamp(context);
  lamp.publish('level/a', '4.50');
  lamp.listener.emptied(GOODBYE);
  await time.pass(5000);
  await lamp.ensure('a');
  await time.pass(300);
  assert.equal([reports().at(-1)!.values, lamp.session.cause], [[{ name: 'level', value: '4.5' }], GOODBYE]);
});

test('values that never rest are reported at every second interval, and the last is never lost', async (context) => {
  const { time, lamp, reports } = await startLamp(context);
  await lamp.ensure('a');
  async function chatter(seconds: number) {
    const before = reports().length;
    for (let at = 0; at < seconds; at++) {
      lamp.publish('level/a', String(at));
      await time.pass(1000);
    }
    return reports().length - before;
  }
  assert.is(await chatter(35), 4);
  await chatter(60);
  assert.is(await chatter(200), 10);
  lamp.publish('level/a', 'nan');
  lamp.session.close(GOODBYE);
  assert.equal([reports().at(-1)!.values, reports().at(-1)!.unknown], [[], ['level']]);
});

test('a desired value waits for a subscription, is written once, and again when the thing comes back', async (context) => {
  const { time, lamp, reports } = await startLamp(context);
  lamp.device.listens = false;
  await lamp.ensure('a', '3');
  await lamp.ensure('a', '5');
  await time.pass(60_000);
  assert.match(reports().at(-1)!.message, 'the desired level: nothing listens to set/a');
  lamp.device.listens = true;
  lamp.listener.subscribed('#');
  lamp.publish('level/a', '5');
  lamp.publish('level/a', '1');
  await lamp.ensure('a', '5');
  await time.pass(60_000);
  assert.equal(lamp.sent, ['set/a 5']);
  lamp.publish('here/a', 'no');
  await time.pass(100);
  assert.is(reports().at(-1)!.state, 'Errored');
  lamp.publish('here/a', 'yes');
  await time.pass(100);
  await lamp.ensure('a', '10');
  await time.pass(100);
  assert.equal(lamp.sent, ['set/a 5', 'set/a 5']);
  assert.equal(
    [reports().at(-1)!.state, reports().at(-1)!.message],
    ['Connected', 'the desired level: level takes at most 9, not 10'],
  );
});

test('a flood ends the session, and a bridge that describes 500 devices at once is none', async (context) => {
  const { api, lamp } = await startLamp(context);
  for (let at = 0; at < 2100; at++) lamp.publish('level/a', '1');
  assert.is(lamp.session.cause, FLOODING);
  const bridge = openSession(api);
  await bridge.start();
  for (let at = 0; at < 500; at++) bridge.publish(`is/${at}`, 'Lamp');
  for (let at = 0; at < 4000; at++) bridge.publish(`level/${at % 500}`, '1');
  assert.ok(bridge.session.isOpen);
});

test('a description over a limit is named, and the rest go on', async (context) => {
  const { time, lamp } = await startLamp(context);
  const problems: string[] = [];
  lamp.session.nodeInfo$.subscribe(({ info }) => problems.push(...info.mqtt!.problems));
  for (let at = 0; at < 1024; at++) lamp.publish(`is/${at}`, 'Lamp');
  await time.pass(500);
  assert.equal(problems, ['"is/1023": it is over the limit of 1024 devices']);
  assert.is(lamp.news.at(-1)!.discovered.length, 1024);
});

async function restartSent(lamp: ReturnType<typeof openSession>, time: ReturnType<typeof virtualTime>) {
  const job = lamp.job(7, 'restart');
  await time.pass(0);
  await lamp.store.flushAll();
  await time.pass(0);
  assert.equal(lamp.sent, ['restart']);
  return { job };
}

test('a restart is proved on another replica, sent once, and its end is kept for a third', async (context) => {
  const { time, api, lamp } = await startLamp(context);
  const { job } = await restartSent(lamp, time);
  lamp.session.close(GOODBYE);
  assert.equal(await job, { output: '' });
  const proved = { output: 'boot 2\n', end: { kind: 'exited', exitCode: 0 } };
  const next = openSession(api);
  next.publish('boot', '2');
  await next.start();
  assert.equal(await next.job(7), proved);
  await next.store.flushAll();
  const third = openSession(api);
  await third.start();
  assert.equal(await third.job(7), proved);
  assert.equal([next.sent, third.sent, await third.session.jobs!.signal(8, 'NONE')], [[], [], 'gone']);
});

test('a reconnect without a new boot is no proof', async (context) => {
  const { time, api, lamp } = await startLamp(context);
  await restartSent(lamp, time);
  lamp.session.close(GOODBYE);
  const next = openSession(api);
  next.publish('boot', '1');
  await next.start();
  const { value } = await time.until(next.job(7));
  assert.equal(value!.end, { kind: 'unknown', message: 'a new boot did not come: its deadline has passed' });
});

test('a restart whose start cannot be stored is not sent, and a command that never left may be made again', async (context) => {
  const { api, lamp } = await startLamp(context);
  api.isDown = true;
  assert.match((await lamp.job(1, 'restart')).output, /^it did not run: its start could not be stored/);
  const unconfirmed = lamp.job(2, 'set level 2');
  await Promise.resolve().then().then().then();
  lamp.device.listens = false;
  const unsent = lamp.job(3, 'set level 3');
  lamp.session.close(GOODBYE);
  assert.equal([(await unconfirmed).end!.kind, (await unsent).end!.kind], ['unknown', 'expired']);
  assert.equal(lamp.sent, ['set/a 2']);
});

test('a command that the device cannot run says why, and sends nothing', async (context) => {
  const { time, lamp } = await startLamp(context);
  await time.pass(60_000);
  const cases = {
    'sleep 5': 'runs no programs, such as "sleep"',
    'set level': 'usage: set',
    'set level high': 'level takes a number',
    'get colour': 'no property "colour"; it has level',
    'restart b': 'no peripheral "b"; it has a',
    'update --url file:/x': 'usage: update',
    update: 'has no update',
    'Power ON': 'has no commands of its own',
  };
  for (const [sid, [command, message]] of Object.entries(cases).entries()) {
    const { end } = (await lamp.job(sid, command)) as any;
    assert.is(end.kind, 'failed', command);
    assert.match(end.message, message);
  }
  assert.equal(lamp.sent, []);
});

test('a sample shows how to write a path, and no secret', () => {
  const sample = (topic: string, text: string) => sampleOf(topic, Buffer.from(text));
  assert.is(
    sample('a', '{"t":21.5,"state":"ON","url":"https://x/?k=1","wifi":{"Password":"abc"},"pin":1234}'),
    '{"t":21.5,"state":"ON","url":"...","wifi":{"Password":"..."},"pin":"..."}',
  );
  assert.equal(
    [sample('a/token', 'abc'), sample('a', '\x1b[2J'), sample('a', '{'), sample('a', '-4')],
    ['...', '...', '...', '-4'],
  );
});

test('topics add up over sessions, and a value that moves changes nothing', () => {
  const report = (topic: string, sample: string) => ({
    problems: [],
    subscriptions: [],
    topics: [{ topic, sample }],
  });
  const stored = seenTopics(report('a', '1'), seenTopics(report('b', '{"x":1}'), undefined));
  assert.equal(seenTopics(report('b', '{"x":2}'), stored), stored);
  assert.equal(seenTopics(report('b', '{"y":2}'), stored)!.topics, [
    { topic: 'a', sample: '1' },
    { topic: 'b', sample: '{"y":2}' },
  ]);
});

test('a Peripheral follows its description, and keeps what an operator has added', () => {
  const properties = [{ name: 'gone' }, { name: 'kept', desired: '1' }, { name: 'level', deadBand: 2 }];
  const known: any = { metadata: {}, spec: { connector: { target: 'a' }, properties, operations: [] } };
  const described = [{ name: 'new' }, { name: 'level', unit: '%' }];
  const found = { id: 'a', class: '', method: 'tasmota', target: 'a', properties: described };
  const spec = JSON.parse(JSON.stringify(fieldsToFollow(known, found)!.spec));
  assert.equal(spec, {
    properties: [{ name: 'kept', desired: '1' }, { name: 'level', deadBand: 2, unit: '%' }, { name: 'new' }],
  });
  assert.is(fieldsToFollow({ ...known, spec: { ...known.spec, ...spec } }, found), undefined);
  const annotations = { 'kubectl.kubernetes.io/last-applied-configuration': '{"spec":{"properties":[]}}' };
  assert.is(fieldsToFollow({ ...known, metadata: { annotations } }, found), undefined);
});

test('a topic leaves the status once a config explains it, in that session or a later one', async (context) => {
  const time = virtualTime(context);
  const shownTopics = ['old', 'other'];
  let shown: any = { topics: shownTopics.map((topic) => ({ topic, sample: '1' })) };
  const node = openSession(oneObjectApi(), undefined, { dialects: STOCK_DIALECTS, shownTopics });
  const configure = (id: string) =>
    node.publish(`homeassistant/sensor/${id}/config`, JSON.stringify({ stat_t: id, dev: { ids: 'n' } }));
  const listed = async () => (await time.pass(1000), shown.topics.map(({ topic }: any) => topic));
  node.session.nodeInfo$.subscribe(({ info }) => (shown = seenTopics(info.mqtt!, shown)));
  node.listener.subscribed('set');
  node.publish('early', '1');
  await node.start();
  assert.equal([await listed(), shown.subscriptions], [['early', 'old', 'other'], ['set']]);
  configure('early');
  configure('old');
  node.publish('old', '2');
  assert.equal([await listed(), shown.subscriptions], [['other'], undefined]);
});

test('what was discovered goes when the last thing is forgotten, and with its session', async (context) => {
  const time = virtualTime(context);
  const node = openSession(oneObjectApi(), undefined, { dialects: STOCK_DIALECTS });
  const configure = (text: string) => (node.publish('homeassistant/sensor/t/config', text), time.pass(1000));
  const unheard = { reported() {}, discovered() {}, idle() {} };
  const peripherals = new DevicePeripherals({ wanted: () => new Map(), secrets: {} as any, ...unheard });
  await node.start();
  peripherals.follow(node.session);
  await configure('{"stat_t":"t","dev":{"ids":"n"}}');
  assert.is(peripherals.discovered?.length, 1);
  await configure('');
  assert.equal(peripherals.discovered, []);
  peripherals.follow(undefined);
  assert.is(peripherals.discovered, undefined);
});

test('plain topics get each message that came before their Peripheral, and not only the last', async (context) => {
  const { lamp } = await startLamp(context);
  for (const text of ['{"t":1}', '{"t":2}', '{"h":3}']) lamp.publish('air', text);
  const properties = ['t', 'h'].map((name) => ({ name, params: { topic: 'air', path: name } }));
  const spec: any = { name: 'air', connector: { method: 'plain', target: '' }, properties, operations: [] };
  let values: string[] = [];
  await lamp.session.peripherals!.ensure(
    spec,
    (report) => (values = report.values.map(({ value }) => value)),
  );
  assert.equal(values, ['2', '3']);
});

test('desired values are written again to a device that has no will, and returns before it is missed', async (context) => {
  const { time, lamp } = await startLamp(context);
  await lamp.ensure('a', '3');
  lamp.listener.joined(undefined);
  await time.pass(100);
  assert.equal(lamp.sent, ['set/a 3']);
  lamp.listener.superseded();
  await time.pass(100);
  assert.equal(lamp.sent, ['set/a 3', 'set/a 3']);
});

test('descriptions outlast a long outage of the API server, and are stored as their session ends', async (context) => {
  const { time, api, lamp } = await startLamp(context);
  const stored = async () => [...(await new DescriptionStore(api).load(OWNER)).keys()];
  api.isDown = true;
  for (let at = 0; at < 60; at++) await time.pass(10_000);
  api.isDown = false;
  lamp.session.close(GOODBYE);
  // It takes its turn behind the write.
  await lamp.store.load(OWNER);
  assert.equal(await stored(), ['tasmota/a']);
});

test.run();
