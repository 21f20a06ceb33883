import * as assert from 'uvu/assert';
import { operate } from '../../src/stock/commands.ts';
import { DiscoverySite, failureOf } from '../support/stock/discovery.ts';
import { NEVER } from '../support/stock/site.ts';
import { suite } from '../support/suite.ts';

const test = suite('Home Assistant discovery: platforms');

interface Case {
  /** With the topics `s` and `c`, unless it names others. The entity is called x. */
  config: object;
  /** Each message, as "<topic> <payload>", and some of the values after it. */
  reads?: [message: string, values: Record<string, string | null | undefined>][];
  /** Each "<property>=<value>", or an operation, and its command. */
  writes?: Record<string, string>;
  properties?: string[];
}

function splitAt(text: string, mark: string): [string, string] {
  const at = text.indexOf(mark);
  return [text.slice(0, at), text.slice(at + 1)];
}

async function commandFor(site: DiscoverySite, request: string) {
  if (request.includes('=')) return site.write(...splitAt(request, '='));
  await operate(site.target(), request, 'some data', NEVER);
  return site.commands.at(-1);
}

function platform(name: string, title: string, { config, reads = [], writes = {}, properties }: Case) {
  test(`${name}: ${title}`, async () => {
    const site = new DiscoverySite();
    site.subscribe('#');
    site.config(`${name}/x`, { stat_t: 's', cmd_t: 'c', ...config });
    if (properties) assert.equal(site.properties(), properties);
    for (const [message, values] of reads) {
      site.publish(...splitAt(message, ' '));
      for (const [property, value] of Object.entries(values))
        assert.is(
          site.values()[property],
          value,
          `${property} after "${message}" is ${site.values()[property]}`,
        );
    }
    for (const [request, command] of Object.entries(writes)) {
      const outcome = commandFor(site, request);
      assert.is(await outcome.catch(() => failureOf(outcome)), command);
    }
    assert.equal(site.problems, []);
  });
}

platform('sensor', 'a number keeps its digits, and None, nan and nothing are no number', {
  config: { unit_of_meas: 'Wh' },
  reads: [
    ['s 12345678901234567890.50', { x: '12345678901234567890.5' }],
    ['s ', { x: '12345678901234567890.5' }],
    ['s None', { x: null }],
    ['s 1e3', { x: '1000' }],
    ['s nan', { x: null }],
  ],
  writes: { 'x=1': 'Unsupported: x cannot be written' },
});

platform('sensor', 'one without a unit or a numeric class is text', {
  config: { dev_cla: 'enum', val_tpl: '{{ value_json.a.b }}' },
  reads: [
    ['s {"a":{"b":"007"}}', { x: '007' }],
    ['s {"other":1}', { x: '007' }],
    ['s {"a":{"b":null}}', { x: null }],
  ],
});

platform('sensor', "OpenMQTTGateway's has a wildcard, and ignores a message without its key", {
  config: {
    stat_t: '+/+/BTtoMQTT/A4C138',
    unit_of_meas: '°C',
    val_tpl: '{{ value_json.tempc | is_defined }}',
  },
  reads: [
    ['home/gateway/BTtoMQTT/A4C138 {"tempc":19.5}', { x: '19.5' }],
    ['home/gateway/BTtoMQTT/A4C138 {"rssi":-70}', { x: '19.5' }],
    ['home/gateway/BTtoMQTT/FFFFFF {"tempc":3}', { x: '19.5' }],
    ['home/BTtoMQTT/A4C138 {"tempc":3}', { x: '19.5' }],
  ],
});

platform('binary_sensor', "Zigbee2MQTT's words are JSON's booleans, and may be inverted", {
  config: { payload_on: false, payload_off: true, value_template: '{{ value_json["contact"] }}' },
  reads: [
    ['s {"contact":false}', { x: 'true' }],
    ['s {"contact":true}', { x: 'false' }],
    ['s {"contact":"other"}', { x: 'false' }],
    ['s {"contact":null}', { x: null }],
  ],
});

platform('switch', 'its states may differ from its commands', {
  config: { pl_on: '{"white":true}', pl_off: 0, stat_on: true, stat_off: false },
  reads: [
    ['s true', { x: 'true' }],
    ['s False', { x: 'false' }],
  ],
  writes: { 'x=true': 'c {"white":true}', 'x=false': 'c 0' },
});

platform('number', "ArduinoHA's command goes through its template", {
  config: { cmd_tpl: '{{int(float(value)*10**1)}}' },
  reads: [['s 21.5', { x: '21.5' }]],
  writes: { 'x=22': 'c 220', 'x=21.5': 'c 215', 'x=101': 'Unsupported: x takes at most 100, not 101' },
});

platform('number', 'it is sent as a plain decimal', {
  config: { min: '-5', pl_rst: 'gone' },
  reads: [['s gone', { x: null }]],
  writes: { 'x=0.0000001': 'c 0.0000001', 'x=-5.0': 'c -5' },
});

platform('select', 'only its options are written', {
  config: { ops: ['None', 2], cmd_tpl: '{"mode":"{{ value }}"}' },
  reads: [['s None', { x: 'None' }]],
  writes: { 'x=2': 'c {"mode":"2"}', 'x=3': 'Unsupported: x takes one of None, 2; not "3"' },
});

platform('text', 'it may be empty', { config: {}, reads: [['s ', { x: '' }]], writes: { 'x=a b': 'c a b' } });

platform('text', 'a password is never shown', {
  config: { mode: 'password' },
  reads: [['s secret', { x: undefined }]],
  writes: { 'x=secret': 'c secret' },
});

platform('button', 'it is pressed', { config: {}, properties: [], writes: { x: 'c PRESS' } });
platform('scene', 'it is turned on', { config: { pl_on: 'evening' }, writes: { x: 'c evening' } });
platform('notify', "it sends the operator's data", { config: {}, writes: { x: 'c some data' } });

platform('light', 'the default schema has a topic for each value', {
  config: { bri_stat_t: 'bs', bri_cmd_t: 'bc', bri_scl: 100, clr_temp_stat_t: 'ts', clr_temp_cmd_t: 'tc' },
  properties: ['x', 'x-brightness', 'x-color-temp'],
  reads: [
    ['s ON', { x: 'true' }],
    ['bs 40', { 'x-brightness': '40' }],
    ['ts 300', { 'x-color-temp': '300' }],
  ],
  writes: {
    'x=false': 'c OFF',
    'x-brightness=101': 'Unsupported: x-brightness takes at most 100, not 101',
    'x-color-temp=153': 'tc 153',
  },
});

platform('light', 'a dimmer is turned on with its last brightness', {
  config: { on_cmd_type: 'brightness', bri_stat_t: 'bs', bri_cmd_t: 'bc' },
  reads: [['bs 40', { 'x-brightness': '40' }]],
  writes: { 'x=true': 'bc 40', 'x=false': 'c OFF' },
});

platform('light', 'the JSON schema has one message for all', {
  config: { schema: 'json', sup_clrm: ['color_temp'], clr_temp_k: true, effect: true, fx_list: ['blink'] },
  properties: ['x', 'x-brightness', 'x-color-temp', 'x-effect'],
  reads: [
    ['s {"state":"ON","brightness":128,"color_temp":2700,"effect":null}', { x: 'true', 'x-effect': null }],
    ['s {"state":"OFF"}', { x: 'false', 'x-brightness': '128', 'x-color-temp': '2700' }],
  ],
  writes: { 'x=false': 'c {"state":"OFF"}', 'x-color-temp=4000': 'c {"state":"ON","color_temp":4000}' },
});

platform('light', 'the template schema renders its commands', {
  config: {
    schema: 'template',
    cmd_on_tpl: 'on{% if brightness is defined %},{{ brightness }}{% endif %}',
    cmd_off_tpl: 'off',
    stat_tpl: "{{ value.split(',')[0] }}",
    bri_tpl: "{{ value.split(',')[1] }}",
  },
  properties: ['x', 'x-brightness'],
  reads: [['s on,9', { x: 'true', 'x-brightness': '9' }]],
  writes: { 'x=true': 'c on', 'x=false': 'c off', 'x-brightness=7': 'c on,7' },
});

platform('cover', 'its position is in percent, and says where it has stopped', {
  config: {
    val_tpl: '{{ value_json.state }}',
    pos_t: 's',
    pos_tpl: '{{ value_json.at }}',
    set_pos_t: 'p',
    pos_open: 0,
    pos_clsd: 200,
    tilt_cmd_t: 't',
    tilt_cmd_tpl: '{{ tilt_position }}/{{ tilt_max }}',
  },
  reads: [
    ['s {"state":"opening","at":150}', { x: 'opening', 'x-position': '25' }],
    ['s {"state":"stopped","at":200}', { x: 'closed', 'x-position': '0' }],
    ['s {"state":"stopped","at":20}', { x: 'open' }],
  ],
  writes: { 'x=closed': 'c CLOSE', 'x-position=10': 'p 180', 'x-tilt=30': 't 30/100', 'x-stop': 'c STOP' },
});

platform('cover', 'a command that is null is left out', {
  config: { pl_cls: null, pl_stop: null },
  writes: {
    'x=closed': 'Unsupported: x takes one of open; not "closed"',
    'x-stop': 'Unsupported: it has no operation "x-stop"; it has x-open',
  },
});

platform('valve', 'one that reports its position is a number', {
  config: { pos: true },
  reads: [
    ['s 30', { x: '30' }],
    ['s opening', { x: '30' }],
    ['s {"state":"open","position":100}', { x: '100' }],
  ],
  writes: { 'x=55': 'c 55' },
});

platform('valve', 'any other is open or closed', {
  config: {},
  reads: [['s closed', { x: 'closed' }]],
  writes: { 'x=open': 'c OPEN' },
});

platform('lock', 'it is locked or unlocked, and may open', {
  config: { stat_locked: 'LOCK', pl_open: 'UNLATCH' },
  reads: [
    ['s LOCK', { x: 'locked' }],
    ['s JAMMED', { x: 'jammed' }],
  ],
  writes: { 'x=unlocked': 'c UNLOCK', 'x-open': 'c UNLATCH' },
});

platform('lock', 'one with a code is only read', {
  config: { code_format: '\\d{4}' },
  writes: { 'x=unlocked': 'Unsupported: x cannot be written' },
});

platform('fan', "its speed is in the device's steps", {
  config: {
    pct_stat_t: 'ps',
    pct_cmd_t: 'pc',
    pct_cmd_tpl: "{{ {0:'off', 1:'low', 2:'high'}[value] }}",
    spd_rng_max: 2,
    osc_cmd_t: 'oc',
  },
  properties: ['x', 'x-speed', 'x-oscillation'],
  reads: [['ps 1', { 'x-speed': '1' }]],
  writes: {
    'x=true': 'c ON',
    'x-speed=2': 'pc high',
    'x-speed=0': 'pc off',
    'x-oscillation=true': 'oc oscillate_on',
  },
});

platform('climate', 'its mode is its main value', {
  config: {
    temp_unit: 'C',
    modes: ['off', 'heat'],
    mode_stat_t: 's',
    mode_stat_tpl: '{{ value_json.mode }}',
    mode_cmd_t: 'mc',
    temp_stat_t: 's',
    temp_stat_tpl: '{{ value_json.target }}',
    temp_cmd_t: 'tc',
    temp_cmd_tpl: '{{ value }}',
    curr_temp_t: 'now',
    act_t: 'action',
  },
  properties: ['x', 'x-target-temperature', 'x-current-temperature', 'x-action'],
  reads: [
    ['s {"mode":"heat","target":21.0}', { x: 'heat', 'x-target-temperature': '21' }],
    ['now 19.25', { 'x-current-temperature': '19.25' }],
  ],
  writes: {
    'x=off': 'mc off',
    'x-target-temperature=20': 'tc 20.0',
    'x-target-temperature=36': 'Unsupported: x-target-temperature takes at most 35, not 36',
  },
});

platform('water_heater', 'it has modes of its own', {
  config: { mode_cmd_t: 'mc', temp_cmd_t: 'tc' },
  writes: { 'x=eco': 'mc eco', 'x-target-temperature=55': 'tc 55' },
});

platform('humidifier', 'it is on or off, with a target', {
  config: { hum_stat_t: 'hs', hum_cmd_t: 'hc', hum_state_tpl: '{{ value_json.h }}' },
  reads: [['hs {"h":45}', { 'x-target-humidity': '45' }]],
  writes: { 'x=true': 'c ON', 'x-target-humidity=50': 'hc 50' },
});

platform('siren', 'its command is JSON, and its state may be', {
  config: {},
  reads: [
    ['s ON', { x: 'true' }],
    ['s {"state":"OFF","tone":"bell"}', { x: 'false' }],
  ],
  writes: { 'x=true': 'c {"state":"ON"}' },
});

platform('update', 'it has the installed version and the latest', {
  config: {},
  reads: [
    ['s 1.10', { x: '1.10', 'x-latest': undefined }],
    ['s {"installed_version":"1.2","latest_version":"1.3"}', { x: '1.2', 'x-latest': '1.3' }],
  ],
  writes: { 'x=1.3': 'Unsupported: x cannot be written' },
});

platform('event', 'it is the last type', { config: {}, reads: [['s {"event_type":"ring"}', { x: 'ring' }]] });

platform('device_tracker', 'it is a place', {
  config: { pl_home: 'in' },
  reads: [
    ['s in', { x: 'home' }],
    ['s garage', { x: 'garage' }],
  ],
});

platform('alarm_control_panel', 'a state is written as the command that leads to it', {
  config: { sup_feat: ['arm_away'], cmd_tpl: '{"do":"{{ action }}"}' },
  reads: [['s triggered', { x: 'triggered' }]],
  writes: {
    'x=armed_away': 'c {"do":"ARM_AWAY"}',
    'x=armed_home': 'Unsupported: x takes one of disarmed, armed_away; not "armed_home"',
  },
});

platform('alarm_control_panel', 'one with a code is only read', {
  config: { code: '1234' },
  writes: { 'x=disarmed': 'Unsupported: x cannot be written' },
});

platform('vacuum', 'its commands are operations', {
  config: {},
  reads: [['s {"state":"docked"}', { x: 'docked' }]],
  writes: { 'x-return-to-base': 'c return_to_base' },
});

platform('lawn_mower', 'its commands are operations', {
  config: { activity_state_topic: 'a', dock_command_topic: 'd' },
  reads: [['a mowing', { x: 'mowing' }]],
  writes: { 'x-dock': 'd dock' },
});

test.run();
