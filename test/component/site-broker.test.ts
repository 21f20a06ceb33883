import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { newClient } from 'sparkplug-client';
import * as assert from 'uvu/assert';
import { NotRunError } from '../../src/session/errors.ts';
import { shellyClient } from '../support/stock/shelly-client.ts';
import { relay } from '../support/stock/shelly-models.ts';
import { siteAgent } from '../support/stock/site-agent.ts';
import { SITE_LOGIN, startSiteBroker } from '../support/stock/site-broker.ts';
import { suite, type Context } from '../support/suite.ts';
import { startProxy } from '../support/tcp-proxy.ts';
import { until } from '../support/until.ts';

const test = suite("our agent on a site's broker");

async function site(context: Context) {
  const broker = await startSiteBroker(context);
  const agent = await siteAgent(context);
  await agent.addBroker('site', broker.url);
  await agent.inState('site', 'Connected');
  return { broker, agent };
}

const plain = (target: string) => ({ method: 'plain', target, params: { broker: 'site' } });
const failureOf = (promise: Promise<unknown>) =>
  promise.then(
    () => assert.unreachable('it succeeded'),
    (error) => error,
  );

test('a device is discovered with its units and operations, and Home Assistant hears nothing of us', async (context) => {
  const broker = await startSiteBroker(context);
  const tank = await broker.tank();
  const other = await broker.client(['#']);
  const agent = await siteAgent(context);
  await agent.addBroker('site', broker.url);
  const { properties, ...found } = await agent.found('tank');
  assert.equal(found, {
    id: 'tank',
    class: '',
    method: 'home-assistant',
    target: 'tank',
    params: { broker: 'site' },
    description: 'Rain tank',
    operations: ['flush'],
  });
  assert.equal(properties!.map(({ name, unit }) => `${name} ${unit}`).sort(), ['level cm', 'pump undefined']);
  await agent.adopt('tank');
  await agent.reports('box.tank', 'level', undefined);
  await tank.say('tank/level', '31.50');
  await agent.reports('box.tank', 'level', '31.5');
  assert.match(agent.readings(), '{peripheral="box.tank",property="level"} 31.5');
  assert.is(await agent.operate('box.tank', 'flush'), 'sent; the device does not answer this');
  await until('the press', () => other.heard.includes('tank/flush/set PRESS'));
  const unprompted = other.heard.filter((each) => !/^(tank\/|homeassistant\/.*\/config )/.test(each));
  assert.equal(unprompted, []);
});

test('a desired value is written when it changes and when the device returns without it, and at no other time', async (context) => {
  const { broker, agent } = await site(context);
  const commands = await broker.client(['tank/+/set']);
  let tank = await broker.tank();
  await agent.adopt('tank', { pump: 'true' });
  await agent.reports('box.tank', 'pump', 'true');
  await tank.say('tank/level', '7');
  await tank.say('tank/pump', 'OFF');
  await agent.reports('box.tank', 'pump', 'false');

  tank.stream.destroy();
  await agent.inState('box.tank', 'Errored', /offline/);
  const refusal = await failureOf(agent.operate('box.tank', 'flush'));
  assert.instance(refusal, NotRunError);
  tank = await broker.tank();
  await agent.reports('box.tank', 'pump', 'true');
  assert.equal(agent.valuesOf('box.tank'), { pump: 'true' }, 'the level from before is not current');

  tank.stream.destroy();
  await agent.inState('box.tank', 'Errored');
  await (await broker.client()).say('tank/pump', 'ON');
  await broker.tank('tank', { pump: 'ON' });
  await agent.inState('box.tank', 'Connected');
  await agent.adopt('tank', { pump: 'maybe' });
  await agent.inState('box.tank', 'Connected', /the desired pump: pump takes true or false/);
  await agent.operate('box.tank', 'flush');
  await until('the press', () => commands.heard.includes('tank/flush/set PRESS'));
  assert.equal(commands.heard, ['tank/pump/set ON', 'tank/pump/set ON', 'tank/flush/set PRESS']);
});

test('a device whose new connection has replaced its old one, without a will, is given its desired value again', async (context) => {
  const { broker, agent } = await site(context);
  const tank = await broker.tank();
  await agent.adopt('tank', { pump: 'true' });
  await agent.reports('box.tank', 'pump', 'true');
  await tank.say('tank/status', 'online', true);
  await tank.say('tank/pump', 'OFF');
  await until('the second write', () => tank.heard.length === 2);
  assert.equal(tank.heard, ['tank/pump/set ON', 'tank/pump/set ON']);
});

test('after a restart without the link, it knows a device that described itself once, and sets it', async (context) => {
  const { broker, agent } = await site(context);
  await broker.tank('tank', { retains: false }).then(async (tank) => {
    await agent.adopt('tank', { pump: 'true' });
    await agent.reports('box.tank', 'pump', 'true');
    agent.stop();
    tank.stream.destroy();
  });
  const tank = await broker.tank('tank', { describes: false });
  await tank.say('tank/status', 'online', true);
  await agent.start();
  await until('the write', () => tank.heard.includes('tank/pump/set ON'));
  await agent.connect();
  await agent.delete('site');
  await agent.inState('box.tank', 'Errored', /there is no Peripheral "site" with the method mqtt/);
  await until('no things', () => agent.seen.discovered.length === 0);
  assert.equal(readdirSync(join(agent.stateDirectory, 'site-brokers')), []);
});

test('deleting a Peripheral forgets a device that is gone, and is never followed by a list that has it', async (context) => {
  const { broker, agent } = await site(context);
  const gone = await broker.tank('gone', { retains: false });
  const tank = await broker.tank();
  for (const id of ['gone', 'tank']) await agent.adopt(id);
  await tank.say('tank/level', '7');
  await agent.reports('box.tank', 'level', '7');
  gone.stream.destroy();
  await agent.inState('box.gone', 'Errored', /offline/);
  const ids = () => agent.seen.discovered.map(({ id }) => id);
  const deleting = agent.delete('box.gone');
  assert.equal(ids(), [], 'the answer may take longer than the controller waits');
  await deleting;
  assert.not.ok(ids().includes('gone'));
  await agent.found('tank');
  await agent.delete('box.tank');
  assert.equal(ids(), ['tank']);

  agent.stop();
  agent.seen.discovered = [];
  await agent.start();
  await agent.connect();
  await agent.found('tank');
  assert.equal(ids(), ['tank']);
});

test("it comes back after the broker's restart, with no old value and no queued command", async (context) => {
  const { broker, agent } = await site(context);
  const first = await broker.tank();
  await agent.adopt('tank');
  await first.say('tank/level', '7');
  await agent.reports('box.tank', 'level', '7');
  await broker.stop();
  await agent.inState('box.tank', 'Errored', /its broker "site" is not connected|offline/);
  await agent.inState('site', 'Errored');
  assert.instance(await failureOf(agent.operate('box.tank', 'flush')), NotRunError);
  await broker.start();
  const tank = await broker.tank('tank', { describes: false });
  await agent.inState('box.tank', 'Connected');
  await agent.reports('box.tank', 'level', undefined);
  await tank.say('tank/level', '8');
  await agent.reports('box.tank', 'level', '8');
  assert.equal(tank.heard, []);
});

test('a Shelly is set, and its restart is proved', async (context) => {
  const { broker, agent } = await site(context);
  const id = 'shellyplus1pm-a8032ab10001';
  const shelly = shellyClient(context, { url: broker.url, ...SITE_LOGIN }, relay(id));
  Object.assign(shelly.timing, { rebootDelayMs: 50, bootMs: 100 });
  shelly.connect();
  await agent.found(id, ({ properties }) => properties!.some(({ name }) => name === 'switch-0-output'));
  await agent.adopt(id, { 'switch-0-output': 'true' });
  await agent.reports(`box.${id}`, 'switch-0-output', 'true');
  const { boots } = shelly;
  await agent.operate(`box.${id}`, 'restart');
  assert.is(shelly.boots, boots + 1);
  await agent.reports(`box.${id}`, 'switch-0-output', 'true');
});

test("a device of Eclipse's Sparkplug client is read and written, and is Errored after its death", async (context) => {
  const { broker, agent } = await site(context);
  const login = { serverUrl: broker.url, ...SITE_LOGIN, clientId: 'line1' };
  const node: any = newClient({ ...login, groupId: 'Plant', edgeNode: 'Line1' });
  const payloadOf = (value: number) => ({ timestamp: 1, metrics: [{ name: 'Goal', type: 'Float', value }] });
  context.defer(() => node.client.end(true));
  node.on('birth', () => {
    node.publishNodeBirth({ timestamp: 1, metrics: [] });
    node.publishDeviceBirth('Oven', payloadOf(180));
  });
  node.on('dcmd', (_: string, { metrics }: any) =>
    node.publishDeviceData('Oven', payloadOf(metrics[0].value)),
  );
  await agent.adopt('plant-line1-oven', { goal: '200.1' });
  await agent.reports('box.plant-line1-oven', 'goal', '200.1');
  node.client.end(true);
  await agent.inState('box.plant-line1-oven', 'Errored');
});

test('plain topics are read and written, and are listened to only while a Peripheral names them', async (context) => {
  const broker = await startSiteBroker(context);
  const way = await startProxy(context, broker.port);
  const oven = await broker.client(['oven/set', 'plant/heat']);
  await oven.say('oven/state', { celsius: 180 }, true);
  const agent = await siteAgent(context);
  const { url } = broker;
  await agent.addBroker('site', `mqtt://127.0.0.1:${way.port}`, { dialect: 'plain' });
  await agent.ensure(
    'out',
    { method: 'mqtt', target: url, params: { username: 'shop', password: 'open-sesame' } },
    { type: 'MetricsReporter' },
  );
  await agent.inState('out', 'Connected');
  const celsius = { name: 'celsius', params: { topic: 'state', path: 'celsius', type: 'number' } };
  const goal = { name: 'goal', params: { commandTopic: 'set' }, desired: '200' };
  const reporter = { name: 'out', params: { topic: 'plant/heat' } };
  await agent.ensure('oven', plain('oven'), {
    properties: [celsius, goal, { name: 'bad', params: { colour: 'red' } }],
    metrics: [{ name: 'heat', type: 'gauge', params: { property: 'celsius' }, reporter }],
  });
  await agent.reports('oven', 'celsius', '180');
  await agent.inState('oven', 'Connected', /^bad: there is no param "colour"/);
  await until('the write', () => oven.heard.includes('oven/set 200'));
  const metrics = () => oven.heard.flatMap((each) => /^plant\/heat .*"value":(\d+)/.exec(each)?.[1] ?? []);
  for (const celsius of [185, 190]) await oven.say('oven/state', { celsius }, true);
  await until('the metrics', () => metrics().includes('190'));
  assert.equal(metrics(), ['185', '190']);
  await agent.ensure('second', plain('oven'), { properties: [celsius] });
  await agent.reports('second', 'celsius', '190');

  await agent.delete('oven');
  await agent.delete('second');
  await oven.say('door', 'shut', true);
  await agent.ensure('door', plain(''), { properties: [{ name: 'it', params: { topic: 'door' } }] });
  await agent.reports('door', 'it', 'shut');
  const before = way.bytes.down;
  await oven.say('oven/state', 'x'.repeat(10_000));
  await oven.say('homeassistant/sensor/x/config', 'x'.repeat(10_000));
  await oven.say('door', 'open');
  await agent.reports('door', 'it', 'open');
  assert.ok(way.bytes.down - before < 1000);
});

test('a plain topic that is listened to again has no value from before, and its desired value is written', async (context) => {
  const { broker, agent } = await site(context);
  const valve = await broker.client(['valve/set']);
  const open = { name: 'open', params: { topic: 'state', commandTopic: 'set' } };
  const barrier = async (name: string) => {
    await valve.say(name, 'here', true);
    await agent.ensure(name, plain(''), { properties: [{ name: 'it', params: { topic: name } }] });
    await agent.reports(name, 'it', 'here');
  };
  await agent.ensure('valve', plain('valve'), { properties: [open] });
  await barrier('subscribed');
  await valve.say('valve/state', 'yes');
  await agent.reports('valve', 'open', 'yes');
  await agent.delete('valve');
  await barrier('unsubscribed');
  await valve.say('valve/state', 'no');
  await agent.ensure('valve', plain('valve'), { properties: [{ ...open, desired: 'yes' }] });
  assert.equal(agent.valuesOf('valve'), {});
  await until('the write', () => valve.heard.includes('valve/set yes'));
});

test("the owner's rules, a wrong login and a wrong spec are each named", async (context) => {
  const broker = await startSiteBroker(context);
  const way = await startProxy(context, broker.port);
  const agent = await siteAgent(context, {
    hosts: [`127.0.0.1:${broker.port}`],
    drivers: ['mqtt', 'plain', 'simulated'],
  });
  const cases: [string, Record<string, string>, RegExp][] = [
    [`mqtt://127.0.0.1:${way.port}`, {}, /--peripheral-host/],
    [broker.url, { password: 'wrong' }, /not authorized/i],
    [broker.url, { topic: 'a' }, /unknown param "topic"/],
    [broker.url, { dialect: 'homie' }, /param dialect must be one of/],
    [broker.url, { dialect: 'tasmota' }, /--peripheral-driver/],
    [`http://127.0.0.1:${broker.port}`, {}, /a target such as/],
  ];
  for (const [target, params, message] of cases) {
    await agent.addBroker('site', target, params);
    await agent.inState('site', 'Errored', message);
  }
  assert.is(way.connections, 0);
  await agent.ensure('a', { method: 'shelly', target: 'x', params: { broker: 'site' } });
  await agent.inState('a', 'Errored', /--peripheral-driver/);
  await agent.ensure('a', { method: 'plain', target: 'x', params: {} });
  await agent.inState('a', 'Errored', /param broker is required/);
  await agent.ensure('a', { method: 'simulated', target: '', params: {} });
  await agent.inState('a', 'Connected');
});

test('namesakes on two brokers get a Peripheral each, and the first keeps its name', async (context) => {
  const { broker, agent } = await site(context);
  const annex = await startSiteBroker(context);
  const near = await broker.tank();
  const far = await annex.tank();
  await agent.adopt('tank');
  await agent.addBroker('annex', annex.url);
  const { id } = await until('the namesake', () => agent.seen.discovered.find((each) => each.id !== 'tank'));
  assert.match(id, /^tank-[\da-f]{6}$/);
  await agent.adopt(id, { pump: 'true' });
  await agent.reports(`box.${id}`, 'pump', 'true');
  assert.equal([near.heard, far.heard], [[], ['tank/pump/set ON']]);
  assert.equal((await agent.found('tank')).params, { broker: 'site' });
});

test('a huge message and a topic that the broker would hang up on cost only themselves', async (context) => {
  const broker = await startSiteBroker(context);
  const way = await startProxy(context, broker.port);
  const tank = await broker.tank();
  await tank.say('homeassistant/sensor/huge/config', 'x'.repeat(3_000_000), true);
  for (const [name, topic] of Object.entries({ deep: 'a/'.repeat(300), bell: 'a\u0007' }))
    await tank.say(
      `homeassistant/sensor/${name}/config`,
      { state_topic: topic, device: { ids: name } },
      true,
    );
  const agent = await siteAgent(context);
  await agent.addBroker('site', `mqtt://127.0.0.1:${way.port}`);
  await agent.inState('site', 'Connected', /huge\/config: a message is over the limit of 1048576 bytes/);
  await agent.adopt('tank', { pump: 'true' });
  await agent.reports('box.tank', 'pump', 'true');
  assert.is(way.connections, 1);
});

test('of 300 devices, a description crosses the link once, and a reconnect costs little', async (context) => {
  const broker = await startSiteBroker(context);
  const bridge = await broker.client();
  const describe = (at: number, unit: string) =>
    bridge.say(
      `homeassistant/sensor/lamp${at}/power/config`,
      {
        state_topic: `lamp/${at}`,
        unit_of_measurement: unit,
        device: { ids: `lamp${at}`, name: `Lamp ${at}` },
      },
      true,
    );
  await Promise.all(Array.from({ length: 300 }, (_, at) => describe(at, 'W')));
  const agent = await siteAgent(context);
  await agent.addBroker('site', broker.url);
  await until('all of them', () => agent.seen.discovered.length === 300);
  async function costOf(work: () => Promise<unknown>) {
    const before = agent.seen.bytesUp;
    await work();
    return agent.seen.bytesUp - before;
  }
  const change = await costOf(async () => {
    await describe(7, 'kW');
    await agent.found('lamp7', ({ properties }) => properties![0]!.unit === 'kW');
  });
  assert.ok(change < 300, `a change took ${change} bytes`);
  const whileAway = await costOf(async () => {
    agent.cut();
    await bridge.say('homeassistant/sensor/lamp8/power/config', '', true);
    await agent.connect();
    await until('one fewer', () => agent.seen.discovered.length === 299);
  });
  assert.ok(whileAway < 300, `a change while away took ${whileAway} bytes`);
  for (const { id } of agent.seen.discovered) await agent.adopt(id);
  await agent.inState('box.lamp299', 'Connected');
  agent.cut();
  agent.seen.discovered = [];
  const reconnect = await costOf(agent.connect);
  assert.is(agent.seen.discovered.length, 299);
  assert.ok(reconnect < 5000, `a reconnect took ${reconnect} bytes`);
  agent.stop();
  const stored = JSON.parse(readFileSync(join(agent.stateDirectory, 'peripherals.json'), 'utf8'));
  assert.is(stored.peripherals.length, 300);
});

test.run();
