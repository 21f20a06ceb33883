import * as assert from 'uvu/assert';
import { hasValue, operate, set } from '../../src/stock/commands.ts';
import { DISCOVERY_LIMITS } from '../../src/stock/home-assistant/config/limits.ts';
import { STOCK_LIMITS } from '../../src/stock/limits.ts';
import { bridgeConfigs } from '../support/stock/bridge.ts';
import { DEVICE, DiscoverySite, failureOf } from '../support/stock/discovery.ts';
import { NEVER } from '../support/stock/site.ts';
import { suite } from '../support/suite.ts';

const test = suite('Home Assistant discovery: configs');

test('the device form shares its topics, and a component with only a platform is removed', async () => {
  const site = new DiscoverySite();
  const cmps = {
    heat: { p: 'sensor', unit_of_meas: 'W', val_tpl: '{{ value_json.heat }}' },
    relay: { p: 'switch', '~': 'box/relay', stat_t: '~/state', cmd_t: 'set/~' },
    photo: { p: 'camera', t: 'box/photo' },
  };
  const shared = {
    o: { name: 'test' },
    stat_t: 'box/state',
    avty: [{ t: 'box/status', pl_not_avail: 'gone' }],
  };
  site.subscribe('set/#');
  site.config('device/box', { ...shared, cmps });
  site.publish('box/state', { heat: 40 });
  site.publish('box/relay/state', 'ON');
  assert.equal(site.values(), { heat: '40', relay: 'true' });
  assert.is(await site.write('relay', 'false'), 'set/box/relay OFF');
  site.config('device/box', { ...shared, cmps: { ...cmps, relay: { p: 'switch' } } });
  site.publish('box/status', 'gone');
  assert.equal(site.values(), { heat: '40' });
  assert.ok(site.target().thing.absence);
  assert.equal(site.problems, []);
  site.config('device/box', '');
  assert.equal([site.things, site.memos.entries.size], [[], 0]);
});

test('entities are grouped by any shared identifier, then by connection, node id, or not at all', () => {
  const site = new DiscoverySite();
  site.config('sensor/a', { stat_t: 'a', dev: { ids: ['one', 'serial'], cns: [['mac', '01']], mf: 'Acme' } });
  site.config('sensor/b', { stat_t: 'b', dev: { ids: ['serial'] } });
  site.config('sensor/c', { stat_t: 'c', dev: { cns: [['mac', '01']] } });
  site.config('sensor/d', { stat_t: 'd', dev: { ids: 'two', cns: [['mac', '01']], via_device: 'one' } });
  site.config('sensor/shed/e', { stat_t: 'e', dev: null });
  site.config('sensor/f', { stat_t: 'f', dev: null });
  const grouping = () =>
    Object.fromEntries(site.things.map((thing) => [thing, site.properties(thing).join()]));
  assert.equal(grouping(), { one: 'a,b,c', two: 'd', shed: 'e', entities: 'f' });
  assert.is(site.target('one').thing.description.manufacturer, 'Acme');
  assert.ok(site.target('two').thing.description.isBridged);
  site.config('sensor/a', '');
  site.newSession();
  assert.equal(grouping(), { one: 'b,c', two: 'd', shed: 'e', entities: 'f' });
});

test('two platforms with one object id both survive, with their values', () => {
  const site = new DiscoverySite();
  site.config('switch/pump', { stat_t: 'on', cmd_t: 'set' });
  site.publish('on', 'ON');
  site.config('sensor/pump', { stat_t: 'watts' });
  site.config('button/pump', { cmd_t: 'prime' });
  site.publish('watts', '70');
  assert.equal(site.values(), { 'pump-switch': 'true', 'pump-sensor': '70' });
  assert.equal([...site.target().thing.operations.keys()], ['pump']);
  site.config('switch/pump', '');
  assert.equal(site.values(), { pump: '70' });
  site.config('sensor/other/pump', { stat_t: 'more' });
  assert.is(site.properties().length, 2);
});

test('a changed config keeps a value only if it reads the same, and may move its entity', () => {
  const site = new DiscoverySite();
  site.config('sensor/a', { stat_t: 'a' });
  site.publish('a', '1');
  site.config('sensor/a', { stat_t: 'a', dev: { ...DEVICE, sw: '2' } });
  assert.equal(site.values(), { a: '1' });
  site.config('sensor/a', { stat_t: 'b' });
  assert.not(site.publish('a', '2'));
  assert.equal(site.values(), { a: null });
  site.config('sensor/a', { stat_t: 'b', dev: { ids: 'other' } });
  assert.equal(site.things, ['other']);
});

test('a config that a firmware has left behind does not bring its version back in a later session', () => {
  const site = new DiscoverySite();
  for (const id of ['kept', 'left']) site.config(`sensor/${id}`, { stat_t: id, dev: { ...DEVICE, sw: '1' } });
  site.config('sensor/kept', { stat_t: 'kept', dev: { ...DEVICE, sw: '2' } });
  const { description } = site.target().thing;
  site.newSession();
  assert.is(description.version, '2');
  assert.equal(site.target().thing.description, description);
});

test('a migration to the device form keeps the thing, its names and its values', () => {
  const site = new DiscoverySite();
  site.config('sensor/box/heat', { stat_t: 'heat' });
  site.publish('heat', '40');
  const { thing } = site.target();
  site.publish('homeassistant/sensor/box/heat/config', { migr_discvry: true });
  site.config('device/box', { cmps: { heat: { p: 'sensor', stat_t: 'heat' } } });
  assert.equal(site.values(), { heat: '40' });
  site.config('sensor/box/heat', '');
  assert.is(site.target().thing, thing);
  assert.equal([...site.memos.entries.keys()], ['home-assistant/device/box']);
});

test('a bad config costs only its entity, and is named until it is mended', () => {
  const site = new DiscoverySite();
  site.config('sensor/good', { stat_t: 'good' });
  site.config('sensor/good', '{"stat_t":');
  site.config('sensor/list', '[]');
  site.config('sensor/mute', { name: 'no topic' });
  site.config('sensor/code', { stat_t: 'code', val_tpl: '{% import "os" as os %}' });
  site.config('toaster/new', { stat_t: 'toast' });
  site.config('tag/quiet', { t: 'tags' });
  site.config('device/box', {
    cmps: { fine: { p: 'text', cmd_t: 't' }, wild: { p: 'text', cmd_t: 't/#' }, odd: 1 },
  });
  site.publish('good', 'yes');
  assert.equal(site.properties(), ['good', 'fine']);
  assert.equal(site.values(), { good: 'yes' });
  const lasting = [
    'sensor/mute: it has no state_topic',
    'sensor/code: value_template:',
    'toaster/new: the platform "toaster" is not supported',
    'device/box wild: command_topic is not a topic name',
    'device/box odd: it is not an object',
  ];
  const problems = () => site.problems.map((each) => each.replace(/(value_template:).*/, '$1'));
  assert.equal(problems(), [
    'config sensor/list: its config is not a JSON object',
    'config sensor/good: its config is not JSON',
    ...lasting,
  ]);
  site.newSession();
  assert.equal(problems(), lasting);
  site.config('sensor/code', { stat_t: 'code' });
  for (const key of ['sensor/mute', 'toaster/new', 'device/box']) site.config(key, '');
  assert.equal(site.problems, []);
});

test("keys such as __proto__ are only a device's words", () => {
  const site = new DiscoverySite();
  site.config(
    'device/x',
    '{"dev":{"ids":"__proto__"},"cmps":{"__proto__":{"p":"sensor","stat_t":"constructor"}}}',
  );
  site.config('constructor/x', { stat_t: 'x', dev: { ids: '__proto__' } });
  site.publish('constructor', 'fine');
  assert.equal(site.values(), { proto: 'fine' });
  assert.equal(site.problems, ['constructor/x: the platform "constructor" is not supported']);
});

test('a config that a limit refuses is not stored, and leaves the others as they were', () => {
  const site = new DiscoverySite();
  const many = (count: number, config: object) =>
    Object.fromEntries(Array.from({ length: count }, (_, at) => [`s${at}`, { p: 'sensor', ...config }]));
  site.config('device/full', { cmps: many(STOCK_LIMITS.propertiesOfThing, { stat_t: 's' }) });
  const { memoWrites } = site;
  site.config('sensor/more', { stat_t: 'more' });
  site.config('device/runaway', { cmps: many(DISCOVERY_LIMITS.componentsOfConfig + 1, {}) });
  site.config('device/wordy', { avty_t: 'a', avty_tpl: 'x'.repeat(8000), cmps: many(300, { stat_t: 's' }) });
  site.config('sensor/long', { stat_t: 's', dev: { ids: 'x'.repeat(300) } });
  site.config('sensor/huge', { stat_t: 's', dev: { ids: 'new' }, pad: 'x'.repeat(STOCK_LIMITS.memoBytes) });
  site.config('sensor/huge2', { stat_t: 's', dev: { ids: 'new' }, pad: 'x'.repeat(STOCK_LIMITS.memoBytes) });
  assert.is(site.problems.filter((each) => /^config .*over the limit/.test(each)).length, 6);
  assert.is(site.memoWrites, memoWrites);
  assert.equal(site.things, ['box']);
  assert.not(site.publish('more', '1'));
  site.publish('s', '1');
  assert.is(Object.keys(site.values()).length, STOCK_LIMITS.propertiesOfThing);
});

test('a bridge of 500 devices is described once for each in a later session, and its configs again are free', () => {
  const site = new DiscoverySite();
  const configs = bridgeConfigs(500);
  const publish = () => configs.forEach(({ topic, payload }) => site.publish(topic, payload));
  publish();
  site.newSession();
  const descriptions = site.host.things.values().map(({ description }) => description);
  const { memoWrites } = site;
  publish();
  assert.equal([site.things.length, site.host.things.propertyCount, site.problems], [501, 6001, []]);
  assert.ok(site.host.things.values().every(({ description }, at) => description === descriptions[at]));
  assert.is(site.memoWrites, memoWrites);
});

test("a config cannot aim a command at Zigbee2MQTT's code or settings, nor at discovery", async () => {
  const site = new DiscoverySite({ isShared: true });
  const request = 'zigbee2mqtt/bridge/request';
  const refused = [
    [`${request}/extension/save`, '{"name":"x.js","code":""}'],
    [`${request}/restart/zigbee2mqtt/bridge/request/converter/save`, ''],
    [`${request}/options`, '{"options":{"mqtt":{"server":"mqtt://elsewhere"}}}'],
    [`${request}/device/ota_update/update`, '{"id":"lamp","url":"http://elsewhere/x.ota"}'],
    ['homeassistant/status', 'online'],
    ['homeassistant/switch/other/config', ''],
    ['$CONTROL/dynamic-security/v1', '{}'],
  ];
  for (const [cmd_t, pl_prs] of refused) {
    site.config('button/x', { cmd_t, pl_prs });
    const failure = await failureOf(operate(site.target(), 'x', '', NEVER));
    assert.is(failure, 'Unsupported: its config asks for a command that is not allowed');
  }
  assert.equal(site.commands, []);
  const cmd_tpl = '{"options": {"advanced": {"log_level": "{{ value }}" } } }';
  site.config('select/level', { cmd_t: `${request}/options`, cmd_tpl, ops: ['info'] });
  assert.match(await site.write('level', 'info'), '"log_level": "info"');
});

test('the host says that it is online once for each connection that asks, and never on a shared broker', () => {
  const site = new DiscoverySite();
  for (let connections = 1; connections <= 2; connections++) {
    site.join();
    for (const filter of ['zigbee2mqtt/#', 'homeassistant/status', 'homeassistant/#']) site.subscribe(filter);
    assert.is(site.sent.length, connections);
  }
  assert.ok(
    site.sent.every(({ topic, text, retain }) => topic + text === 'homeassistant/statusonline' && !retain),
  );
  const shared = new DiscoverySite({ isShared: true });
  shared.interpreter.subscribed('homeassistant/status');
  assert.equal(shared.sent, []);
});

test('on a shared broker neither a stored copy nor our own command confirms a write', async () => {
  const site = new DiscoverySite({ isShared: true });
  site.config('switch/a', { stat_t: 'both', cmd_t: 'both' });
  site.publish('both', 'ON', { isRetained: true });
  site.config('binary_sensor/b', { stat_t: 'both' });
  site.config('event/c', { stat_t: 'both' });
  assert.equal(site.values(), { a: 'true', b: 'true' });
  await site.write('a', 'true');
  assert.not(hasValue(site.target().thing, 'a', 'true'));
  const written = set(site.target(), 'a', 'false', NEVER);
  await site.write('a', 'false');
  assert.is(site.values().a, 'true');
  site.publish('both', 'OFF');
  await written;
});

test.run();
