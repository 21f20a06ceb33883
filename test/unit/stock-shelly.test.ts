import * as assert from 'uvu/assert';
import { get, operate, set } from '../../src/stock/commands.ts';
import { Refused, Unconfirmed, Unsupported } from '../../src/stock/errors.ts';
import { cover, hub, relay, SENSOR_KEY, strip } from '../support/stock/shelly-models.ts';
import { shellySite } from '../support/stock/shelly-site.ts';
import { NEVER, type Site } from '../support/stock/site.ts';
import { suite } from '../support/suite.ts';

const test = suite("Shelly's descriptions and values");

const HOUR = 3_600_000;
const unitOf = (site: Site, name: string) => site.target().thing.properties.get(name)?.description.unit;
const passThrough = (site: Site, ...words: string[]) =>
  site.host.interpreters.get('shelly')!.passThrough!(site.target().thing.id, words, NEVER);

test('a relay is one thing, with its values and units and without its noise', async (context) => {
  const { site, join, problems } = shellySite(context);
  await join(relay());
  const { thing } = site.target('shellyplus1pm-a8032ab10001');
  assert.is(thing.title, 'Freezer (Shelly Plus1PM SNSW-001P16EU)');
  assert.is(thing.description.version, '1.4.4');
  assert.equal(site.values(), {
    'input-0-state': 'false',
    'switch-0-output': 'false',
    'switch-0-apower': '0',
    'switch-0-voltage': '231.4',
    'switch-0-current': '0',
    'switch-0-aenergy-total': '1204.5',
    'switch-0-temperature-tc': '41.5',
    'wifi-rssi': '-61',
    'sys-restart-required': 'false',
    'sys-available-updates': 'none',
  });
  assert.equal([unitOf(site, 'switch-0-apower'), unitOf(site, 'switch-0-aenergy-total')], ['W', 'Wh']);
  assert.equal([...thing.operations.keys()], ['switch-0-toggle']);
  assert.equal([problems(), site.memoWrites], [[], 1]);
});

test('Gen1 and other devices with an online topic are neither taken nor asked', async (context) => {
  const { site, time } = shellySite(context);
  site.join({ topic: 'shellies/shelly1-b9cc01/online', payload: 'false' });
  site.subscribe('shellies/command');
  site.subscribe('shellies/shelly1-b9cc01/relay/0/command');
  site.subscribe('elsewhere/rpc');
  site.publish('shellies/shelly1-b9cc01/online', 'true');
  site.publish('shellies/shelly1-b9cc01/announce', { id: 'shelly1-b9cc01', fw_ver: 'v1.14.0' });
  site.join({ topic: 'pump/online', payload: 'offline' });
  site.subscribe('pump/rpc');
  site.publish('pump/events/rpc', { method: 'started' });
  await time.pass(HOUR);
  assert.equal([site.host.interpreters.size, site.sent], [0, []]);
});

test('notifications are merged, and cost neither a request nor a memo', async (context) => {
  const { site, time, join, problems } = shellySite(context);
  const plug = await join(relay());
  const asked = plug.requests.length;
  plug.change('switch:0', { apower: 61.5, aenergy: { by_minute: [1, 2, 3] }, errors: ['overpower'] });
  plug.change('switch:0', { temperature: null, voltage: 'high' });
  await time.pass(HOUR);
  const values = site.values();
  const shown = ['apower', 'aenergy-total', 'temperature-tc', 'voltage'].map(
    (each) => values[`switch-0-${each}`],
  );
  assert.equal(shown, ['61.5', '1204.5', null, null]);
  assert.equal(problems(), ['switch:0: overpower']);
  plug.change('switch:0', { errors: null });
  await time.pass(10);
  assert.equal([problems(), plug.requests.length, site.memoWrites], [[], asked, 1]);
});

test('a notification right behind a reply is not overwritten by it', async (context) => {
  const { site, time, join } = shellySite(context);
  const plug = await join(relay(), (each) => (each.meddle = () => 'lose'));
  const { id, src } = JSON.parse(site.sent.find(({ text }) => text.includes('GetStatus'))!.text);
  site.publish(`${src}/rpc`, { id, src: plug.model.id, result: plug.status });
  const params = { 'switch:0': { apower: 9 } };
  site.publish(`${plug.prefix}/events/rpc`, { src: plug.model.id, method: 'NotifyStatus', params });
  plug.meddle = () => undefined;
  await time.pass(20_000);
  assert.is(site.values()['switch-0-apower'], '9');
});

test('a new session describes from the memo, and asks only for the version and the values', async (context) => {
  const { site, time, join } = shellySite(context);
  const plug = await join(relay());
  plug.disconnect();
  assert.is(site.target().thing.absence, 'it is offline');
  site.newSession();
  assert.is(site.target().thing.properties.size, 10);
  plug.requests.length = 0;
  plug.connect();
  await time.pass(HOUR);
  assert.equal(plug.methods, ['Shelly.GetDeviceInfo', 'Shelly.GetStatus']);
  assert.equal([site.values()['switch-0-output'], site.target().thing.absence], ['false', undefined]);
  assert.is(site.memoWrites, 1);
});

test('dynamic components are read page by page, and no key is kept', async (context) => {
  const { site, time, join } = shellySite(context);
  const device = await join(hub());
  const pages = device.requests.filter(({ method }) => method === 'Shelly.GetComponents');
  assert.equal(
    pages.map(({ params }) => params.offset),
    [0, 4, 8],
  );
  assert.not.match([...site.memos.entries.values()].join(), SENSOR_KEY);

  site.newSession();
  device.requests.length = 0;
  device.connect();
  await time.pass(10);
  assert.not.match(JSON.stringify(device.requests), 'config');
  const values = site.values();
  assert.equal([values['bthomesensor-200-value'], values['bthomesensor-201-value']], ['3.5', 'true']);
  assert.equal([unitOf(site, 'bthomesensor-200-value'), unitOf(site, 'number-200-value')], ['°C', '°C']);
  const writes = { boolean: 'true', number: '21.5', text: 'bye', enum: 'boost' };
  for (const [type, text] of Object.entries(writes))
    await set(site.target(), `${type}-200-value`, text, NEVER);
  assert.is(device.statusOf('number:200')!.value, 21.5);
  for (const [name, text] of [
    ['number-200', '31'],
    ['number-201', '1'],
    ['enum-200', 'off'],
  ] as const)
    assert.instance((await time.until(set(site.target(), `${name}-value`, text, NEVER))).error, Unsupported);
  assert.is(await operate(site.target(), 'button-200-push', '{"event":"long_push"}', NEVER), 'null');
  assert.equal(device.requests.at(-1)!.params, { id: 200, event: 'long_push' });
  assert.is(site.memoWrites, 1);
});

test('a new config is read, at most every 10 s, and stored only if it describes something else', async (context) => {
  const { site, time, join } = shellySite(context);
  const device = await join(hub());
  device.model.dynamic!.shift();
  device.model.status['temperature:100'] = { id: 100, tC: -18 };
  device.name = 'Cold room';
  device.configChanged();
  await time.pass(10);
  assert.equal([site.values()['boolean-200-value'], site.values()['temperature-100-tc']], [undefined, '-18']);
  assert.match(site.target().thing.title, 'Cold room');
  device.requests.length = 0;
  for (let second = 0; second < 60; second++) {
    device.configChanged();
    await time.pass(1000);
  }
  assert.is(device.methods.filter((each) => each === 'Shelly.GetStatus').length, 6);
  assert.is(site.memoWrites, 2);
});

test("an unknown component's plain values show, also those that come later", async (context) => {
  const { site, time, join } = shellySite(context);
  const model = relay();
  model.status['valve:0'] = {
    id: 0,
    open: true,
    apower: 2,
    flow: { lpm: 1.5 },
    last_ts: 5,
    token: 'x',
    log: [1],
  };
  const device = await join(model);
  device.change('valve:0', { leak: false });
  await time.pass(10);
  const shown = Object.keys(site.values()).filter((name) => name.startsWith('valve'));
  assert.equal(shown, ['valve-0-open', 'valve-0-apower', 'valve-0-flow-lpm', 'valve-0-leak']);
  assert.is(unitOf(site, 'valve-0-apower'), 'W');
});

test('a runaway or unreadable status costs only what is wrong', async (context) => {
  const { site, time, join, problems } = shellySite(context);
  const model = relay();
  for (let id = 0; id < 1000; id++) model.status[`thing:${id}`] = { a: 1, b: 2, c: 3 };
  const device = await join(model);
  const topic = `${device.prefix}/events/rpc`;
  for (const params of ['null', '[]', '{"__proto__":{"a":1},"switch:0":7,"constructor":{"a":1}}'])
    site.publish(topic, `{"src":"${model.id}","method":"NotifyStatus","params":${params}}`);
  site.publish(topic, '{"src":');
  assert.is(site.target().thing.properties.size, 512);
  assert.match(problems().join('\n'), /events\/rpc": it is no notification\nits components: only 256/);
  assert.not((await time.until(set(site.target(), 'switch-0-output', 'true', NEVER))).error);
});

test('a write is confirmed by the notification, and not by was_on', async (context) => {
  const { site, time, join } = shellySite(context);
  const plug = await join(relay());
  plug.requests.length = 0;
  for (const text of ['true', 'true', 'false']) {
    await set(site.target(), 'switch-0-output', text, NEVER);
    assert.is(site.values()['switch-0-output'], text);
  }
  assert.is(await operate(site.target(), 'switch-0-toggle', '', NEVER), '{"was_on":false}');
  await time.pass(HOUR);
  assert.equal(plug.methods, ['Switch.Set', 'Switch.Set', 'Switch.Set', 'Switch.Toggle']);
  assert.is(site.values()['switch-0-output'], 'true');
});

test('without notifications a write is read back, and get asks', async (context) => {
  const { site, join } = shellySite(context);
  const plug = await join(relay(), ({ mqtt }) => (mqtt.rpc_ntf = false));
  await set(site.target(), 'switch-0-output', 'true', NEVER);
  assert.equal(plug.methods.slice(-2), ['Switch.Set', 'Switch.GetStatus']);
  await operate(site.target(), 'switch-0-toggle', '', NEVER);
  assert.is(site.values()['switch-0-output'], 'false');
  plug.change('switch:0', { apower: 12 });
  assert.equal(await get(site.target(), ['switch-0-apower'], NEVER), [['switch-0-apower', '12']]);
});

test('whole statuses are taken in place of notifications', async (context) => {
  const { site, time, join } = shellySite(context, { isShared: true });
  const plug = await join(relay(), ({ mqtt }) => Object.assign(mqtt, { rpc_ntf: false, status_ntf: true }));
  plug.change('switch:0', { apower: 12 });
  await time.pass(10);
  assert.is(site.values()['switch-0-apower'], '12');
});

for (const doesNotify of [true, false])
  test(`a cover is followed until it stands, ${doesNotify ? 'with' : 'without'} notifications`, async (context) => {
    const { site, time, join } = shellySite(context);
    const blind = await join(cover(), ({ mqtt }) => (mqtt.rpc_ntf = doesNotify));
    assert.equal(
      [...site.target().thing.operations.keys()],
      ['cover-0-open', 'cover-0-close', 'cover-0-stop'],
    );
    const { error, ms } = await time.until(set(site.target(), 'cover-0-current-pos', '40', NEVER));
    assert.ok(!error && ms >= 5000);
    await time.pass(HOUR);
    assert.is(blind.methods.filter((each) => each === 'Cover.GetStatus').length, doesNotify ? 0 : 4);
    await operate(site.target(), 'cover-0-open', '', NEVER);
    await time.pass(7000);
    assert.equal([site.values()['cover-0-state'], site.memoWrites], ['open', 1]);
  });

test('a colour is written without switching the light or dimming it', async (context) => {
  const { site, time, join } = shellySite(context);
  const light = await join(strip());
  await set(site.target(), 'rgbw-0-rgb', '255,128,0', NEVER);
  assert.equal(light.statusOf('rgbw:0'), {
    id: 0,
    output: false,
    brightness: 40,
    rgb: [255, 128, 0],
    white: 0,
  });
  for (const text of ['red', '1,2', '1,2,256', '1, 2, 3'])
    assert.instance((await time.until(set(site.target(), 'rgbw-0-rgb', text, NEVER))).error, Unsupported);
});

test("a thermostat's target is config, and changes no memo", async (context) => {
  const { site, time, join } = shellySite(context);
  const model = relay();
  model.status['thermostat:0'] = { id: 0, enable: true, target_C: 20, current_C: 19, output: true };
  await join(model);
  await set(site.target(), 'thermostat-0-target-c', '21.5', NEVER);
  await time.pass(HOUR);
  assert.equal([site.values()['thermostat-0-target-c'], site.memoWrites], ['21.5', 1]);
});

test('a method passes through, with its reply or its error', async (context) => {
  const { site, time, join } = shellySite(context);
  const plug = await join(relay());
  assert.is(await passThrough(site, 'Switch.Toggle', '{"id":0}'), '{"was_on":false}');
  const { error } = await time.until(passThrough(site, 'Switch.Toggle', '{"id":7}'));
  assert.instance(error, Refused);
  assert.match(error.message, /Switch.Toggle failed: .* not found! \(error -105\)/);
  const asked = plug.requests.length;
  for (const words of [
    ['Toggle'],
    ['Switch.'],
    ['A.B', '0'],
    ['A.B', '[]'],
    ['A.B', '{'],
    ['A.B', '{}', '{}'],
  ])
    assert.instance((await time.until(passThrough(site, ...words))).error, Unsupported);
  assert.is(plug.requests.length, asked);
});

test('a command is sent once, and a reply to an earlier session does not answer it', async (context) => {
  const { site, time, join } = shellySite(context);
  const plug = await join(relay());
  const earlier = plug.requests[0]!.src;
  site.newSession();
  plug.connect();
  await time.pass(10);
  plug.meddle = () => 'lose-reply';
  const toggled = passThrough(site, 'Switch.Toggle', '{"id":0}');
  toggled.catch(() => {});
  await time.pass(HOUR);
  assert.ok(site.publish(`${earlier}/rpc`, { id: plug.requests.at(-1)!.id, src: plug.model.id, result: {} }));
  plug.disconnect();
  plug.connect();
  assert.instance((await time.until(toggled)).error, Unconfirmed);
  assert.is(plug.methods.filter((each) => each === 'Switch.Toggle').length, 1);
});

test.run();
