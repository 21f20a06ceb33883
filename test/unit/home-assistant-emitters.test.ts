import * as assert from 'uvu/assert';
import { DiscoverySite, failureOf } from '../support/stock/discovery.ts';
import { suite } from '../support/suite.ts';
import { virtualTime } from '../support/virtual-time.ts';

const test = suite('Home Assistant discovery: the ways of some devices');

test("ESPHome's light has a colour, no values of another mode, and an effect called None", async () => {
  const site = new DiscoverySite();
  const modes = ['color_temp', 'rgb'];
  site.config('light/x', {
    schema: 'json',
    stat_t: 's',
    cmd_t: 'c',
    sup_clrm: modes,
    effect: true,
    fx_list: ['Pulse', 'None'],
  });
  site.subscribe('c');
  site.publish('s', { state: 'ON', effect: 'None', color_mode: 'color_temp', color: {}, color_temp: 300 });
  assert.equal(site.values(), { x: 'true', 'x-effect': 'None', 'x-color-temp': '300', 'x-rgb': null });
  site.publish('s', { state: 'ON', color_mode: 'rgb', color: { r: 255, g: 0, b: 7 } });
  assert.equal(site.values(), { x: 'true', 'x-effect': 'None', 'x-color-temp': null, 'x-rgb': '255,0,7' });
  assert.is(await site.write('x-rgb', '1,2,3'), 'c {"state":"ON","color":{"r":1,"g":2,"b":3}}');
  for (const text of ['1,2', '1,2,256', '-1,2,3', '1, 2, 3', 'red'])
    assert.match(await failureOf(site.write('x-rgb', text)), /^Unsupported: .* 255,255,255$/);
});

test('a colour has topics or templates of its own in the other schemas', async () => {
  const site = new DiscoverySite();
  site.subscribe('#');
  site.config('light/a', {
    cmd_t: 'c',
    hs_stat_t: 'hs',
    hs_cmd_t: 'hs/set',
    rgb_cmd_t: 'rgb/set',
    rgb_cmd_tpl: '{{ blue }}',
  });
  site.config('light/b', {
    schema: 'template',
    stat_t: 's',
    cmd_t: 'c',
    cmd_on_tpl: 'on {{ red }} {{ green }}',
    cmd_off_tpl: 'off',
    stat_tpl: 'on',
    r_tpl: '{{ value_json[0] }}',
    g_tpl: '{{ value_json[1] }}',
    b_tpl: '{{ value_json[2] }}',
  });
  site.publish('hs', '120.0, 50.5');
  site.publish('s', [9, 8, 7]);
  assert.equal(site.values(), { 'a-hs': '120,50.5', b: 'true', 'b-rgb': '9,8,7' });
  assert.is(await site.write('a-hs', '300,0.5'), 'hs/set 300,0.5');
  assert.is(await site.write('a-rgb', '1,2,3'), 'rgb/set 3');
  assert.is(await site.write('b-rgb', '1,2,3'), 'c on 1 2');
});

test("EMS-ESP's hundreds of entities, each with a template for its availability, stay within the step rate", (context) => {
  virtualTime(context);
  const site = new DiscoverySite();
  const keys = Array.from({ length: 300 }, (_, at) => `k${at}`);
  for (const key of keys) {
    const isThere = `value_json['${key}'] is defined`;
    site.config(`sensor/${key}`, {
      '~': 'ems-esp',
      stat_t: '~/boiler_data',
      val_tpl: `{{value_json['${key}'] if ${isThere} else 0}}`,
      avty: [{ t: '~/boiler_data', val_tpl: `{{'online' if ${isThere} else 'offline'}}` }, { t: '~/status' }],
      avty_mode: 'all',
    });
  }
  for (let value = 1; value <= 10; value++)
    site.publish('ems-esp/boiler_data', Object.fromEntries(keys.slice(1).map((key) => [key, value])));
  assert.equal([site.values().k0, site.values().k299, site.problems], [null, '10', []]);
});

test("OpenMQTTGateway's reading is kept for the config that follows it, which has a wildcard", () => {
  const site = new DiscoverySite();
  site.config('sensor/uptime', { stat_t: 'home/omg/SYStoMQTT' });
  site.publish('home/omg/BTtoMQTT/A4C138', { tempc: 21.5 });
  site.publish('home/omg/BTtoMQTT/B5D249', { tempc: 3 });
  site.config('sensor/tempc', {
    stat_t: '+/+/BTtoMQTT/A4C138',
    val_tpl: '{{ value_json.tempc | is_defined }}',
  });
  assert.equal(site.values(), { tempc: '21.5' });
});

test("Zigbee2MQTT's event entity gives the whole action", () => {
  const site = new DiscoverySite();
  const template = '{% set action_value = value_json.action %}{% set found = namespace(parts=[]) %}';
  site.config('event/action', { stat_t: 's', val_tpl: template });
  for (const state of [{ action: '1_single' }, { action: null }, { battery: 90 }]) site.publish('s', state);
  assert.equal([site.values(), site.problems], [{ action: '1_single' }, []]);
});

test('the gateway takes any discovery prefix, for what looks like a config', () => {
  const site = new DiscoverySite();
  assert.not.ok(site.publish('lamps/light/1/config', { name: 'Hall' }));
  site.publish('my/hass/sensor/node/t/config', { stat_t: 's' });
  site.newSession();
  site.publish('s', '5');
  assert.equal([site.things, site.values()], [['node'], { t: '5' }]);
  site.publish('my/hass/sensor/node/t/config', '');
  assert.equal(site.things, []);
  const shared = new DiscoverySite({ isShared: true });
  assert.not.ok(
    shared.host.receive({ topic: 'hass/sensor/t/config', payload: Buffer.from('{"stat_t":"s"}') }),
  );
});

test('short keys for a humidity and for a code are known, and child devices are named as left out', () => {
  const site = new DiscoverySite();
  const cmps = {
    a: { p: 'climate', curr_hum_t: 'h' },
    b: { p: 'lock', stat_t: 's', cmd_t: 'c', cod_form: '.*' },
  };
  site.config('device/box', { cmps, cdevs: [{}] });
  site.publish('h', '40');
  assert.equal([site.values(), site.described('b').isWritable], [{ 'a-current-humidity': '40' }, false]);
  assert.match(site.problems.join(), 'child devices');
});

test.run();
