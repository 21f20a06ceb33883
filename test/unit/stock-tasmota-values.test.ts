// The messages are written for these tests, in the shapes that Tasmota 6 to 14 give them.
import * as assert from 'uvu/assert';
import { unitOf } from '../../src/stock/tasmota/sensors.ts';
import { operate, write } from '../../src/stock/commands.ts';
import { STOCK_LIMITS } from '../../src/stock/limits.ts';
import { NEVER } from '../support/stock/site.ts';
import { tasmotaSite, within } from '../support/stock/tasmota.ts';
import { suite, type Context } from '../support/suite.ts';

const test = suite('Tasmota: values');

const Time = '2026-03-01T10:00:00';
const STATE = { Time, Uptime: '1T02:03:04', UptimeSec: 93_784, Heap: 25, LoadAvg: 19 };

function device(context: Context) {
  const { site, time } = tasmotaSite(context);
  const units = () => {
    const properties = [...site.target().thing.properties.values()];
    return Object.fromEntries(
      properties.flatMap(({ name, description: { unit } }) => (unit ? [[name, unit]] : [])),
    );
  };
  const state = (more: object) => site.publish('tele/d/STATE', { ...STATE, ...more });
  const sensors = (more: object) => site.publish('tele/d/SENSOR', { Time, ...more });
  return { site, time, units, state, sensors };
}

test('Tasmota 6 has no wrapper round INFO1, no device name, and its signal in per cent', (context) => {
  const { site, state, sensors, units } = device(context);
  site.publish('tele/d/INFO1', {
    Module: 'Sonoff TH',
    Version: '6.7.1(sonoff)',
    FallbackTopic: 'cmnd/DVES_0A0B0C_fb/',
  });
  state({ Vcc: 3.2, POWER1: 'ON', Wifi: { AP: 1, SSId: 'shop', RSSI: 84 } });
  site.publish(
    'tele/d/SENSOR',
    `{"Time":"${Time}","SI7021":{"Temperature":21.5,"Humidity":nan},"TempUnit":"C"}`,
  );
  site.publish('stat/d/STATUS', { Status: { Module: 4, FriendlyName: ['Cellar'] } });
  assert.is(site.target().thing.title, 'Cellar (Sonoff TH)');
  assert.is(site.target().thing.description.version, '6.7.1');
  assert.equal(site.values(), {
    power1: 'true',
    'wifi-rssi': '84',
    'si7021-temperature': '21.5',
    'si7021-humidity': null,
  });
  assert.equal(units(), { 'wifi-rssi': '%', 'si7021-temperature': '°C', 'si7021-humidity': '%' });
  site.publish('stat/d/RESULT', { Module: '8 (Sonoff S2X)' });
  assert.is(site.target().thing.product, 'Sonoff S2X');
  sensors({ SI7021: { Temperature: 70.7 }, TempUnit: 'F' });
  assert.is(units()['si7021-temperature'], '°F');
});

test('a meter has a property for each phase, and nothing that is a clock or a credential', (context) => {
  const { site, state, sensors, units } = device(context);
  state({
    Berry: { HeapUsed: 4 },
    Wifi: { SSId: 'shop', BSSId: '02:00:00:00:00:01', RSSI: 90, Signal: -55 },
  });
  sensors({
    Switch1: 'OFF',
    ENERGY: { Total: 12.5, Power: [100, 0], Factor: [0.9, 0], Frequency: 50, ExportActive: [1, 2] },
    BMP280: { Pressure: 745.1 },
    Script: { Total: 3, WebPassword: 'hunter2', SSId: 'shop', ApiKey: 'k', Uptime: 5 },
    PressureUnit: 'mmHg',
  });
  assert.equal(units(), {
    'wifi-signal': 'dBm',
    'energy-total': 'kWh',
    'energy-power-1': 'W',
    'energy-power-2': 'W',
    'energy-frequency': 'Hz',
    'energy-exportactive-1': 'kWh',
    'energy-exportactive-2': 'kWh',
    'bmp280-pressure': 'mmHg',
  });
  const others = Object.entries(site.values()).filter(([name]) => !(name in units()));
  assert.equal(Object.fromEntries(others), {
    switch1: 'false',
    'energy-factor-1': '0.9',
    'energy-factor-2': '0',
    'script-total': '3',
  });
});

test('a sensor that drops out of the periodic report is unknown, and a partial report changes no other', (context) => {
  const { site, state, sensors } = device(context);
  const both = { 'DS18B20-1': { Temperature: 4 }, 'DS18B20-2': { Temperature: -18 } };
  state({});
  sensors(both);
  sensors({ ZbReceived: { '0x1A2B': { Contact: 1 } } });
  assert.is(site.values()['ds18b20-2-temperature'], '-18');
  state({});
  sensors({ 'DS18B20-1': { Temperature: 5 } });
  assert.equal(site.values(), {
    'ds18b20-1-temperature': '5',
    'ds18b20-2-temperature': null,
    'zbreceived-0x1a2b-contact': '1',
  });
});

test('lights, fans and shutters are written with their own commands', async (context) => {
  const { site, time, state, sensors } = device(context);
  state({
    POWER: 'ON',
    Dimmer: 40,
    Color: '102,0,16',
    CT: 300,
    FanSpeed: 2,
    Channel: [40, 0, 6],
    Fade: 'OFF',
  });
  sensors({ Shutter1: { Position: 30, Direction: 0 } });
  site.publish('stat/d/RESULT', { Shutter1: { Position: 35, Direction: 1 } });
  assert.equal(site.values(), {
    power: 'true',
    dimmer: '40',
    color: '660010',
    ct: '300',
    fanspeed: '2',
    'shutter1-position': '35',
    'shutter1-direction': '1',
  });
  site.subscribe('cmnd/d/#', (topic, payload) => {
    const name = topic.slice('cmnd/d/'.length);
    site.publish(name === 'Status' ? `stat/d/STATUS${String(payload)}` : 'stat/d/RESULT', { [name]: 1 });
  });
  await time.pass(1000);
  site.sent.length = 0;
  const target = site.target();
  const values = { color: '00FF00', ct: '500', fanspeed: '0', 'shutter1-position': '80' };
  for (const [name, text] of Object.entries(values)) await write(target, name, text, NEVER);
  await operate(target, 'shutter1-stop', '', NEVER);
  assert.equal(
    site.sent.map(({ topic, text }) => `${topic.slice(7)} ${text}`),
    ['Color #00FF00', 'CT 500', 'FanSpeed 0', 'ShutterPosition1 80', 'ShutterStop1 '],
  );
  const refusal = async (name: string, text: string) =>
    (await time.until(write(target, name, text, within(1)))).error.message;
  assert.is(await refusal('color', 'red'), 'color takes 6 hex digits in capitals, two for each channel');
  assert.is(await refusal('dimmer', '1.5'), 'Tasmota takes a whole number, not 1.5');
  assert.is(await refusal('shutter1-direction', '1'), 'shutter1-direction cannot be written');
});

test('a relay is read from each form of message, and blinking is no state', (context) => {
  const { site, state } = device(context);
  state({ POWER1: 'OFF', POWER2: 'OFF' });
  site.publish('stat/d/POWER1', 'ON');
  site.publish('stat/d/POWER2', { POWER2: 'ON' });
  site.publish('stat/d/RESULT', { POWER2: 'Blink ON' });
  assert.equal(site.values(), { power1: 'true', power2: 'true' });
});

test('a broken or runaway message costs only itself', (context) => {
  const { site, state, sensors } = device(context);
  state({ POWER: 'ON' });
  site.publish('tele/d/SENSOR', '{"Time":');
  assert.equal(site.host.problems.list, ['"tele/d/SENSOR": the message is not valid JSON']);
  site.publish(
    'tele/d/SENSOR',
    `{"__proto__":{"a":1},"b":${'['.repeat(5000)}${']'.repeat(5000)},"POWER":"OFF"}`,
  );
  sensors({ Many: Array.from({ length: 2000 }, (_, at) => at) });
  const { thing } = site.target();
  assert.is(thing.properties.size, STOCK_LIMITS.propertiesOfThing);
  assert.match(thing.problems.list.join(), 'SENSOR: readings over the limit');
  assert.equal([site.values().power, site.values()['proto-a']], ['true', '1']);
  assert.equal(site.host.problems.list, []);
});

test("a Zigbee device's Power is no wattage", () => {
  const ids = ['ZbReceived.0x0856.Power', 'ZbReceived.0x0856.ActivePower', 'ENERGY.Power'];
  assert.equal(
    ids.map((id) => unitOf(id, {})),
    [undefined, 'W', 'W'],
  );
});

test.run();
