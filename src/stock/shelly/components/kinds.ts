import { Unsupported } from '../../errors.ts';
import type { Value } from '../../thing.ts';
import { textAt } from './json.ts';
import type { Field, Kind } from './field.ts';

type Fields = Record<string, Field>;
type Operation = string | [method: string, params: object];

const BOOLEAN: Field = { type: 'boolean' };
const TEXT: Field = { type: 'text' };
const number = (unit?: string): Field => ({ type: 'number', unit });
const PERCENT: Field = { ...number('%'), min: 0, max: 100 };

function settable(field: Field, method: string, param: string): Field {
  return { ...field, write: (id, value) => ({ method, params: { id, [param]: value } }) };
}

function kind(namespace: string, fields: Fields, operations: Record<string, Operation> = {}): [string, Kind] {
  const requests = Object.entries(operations).map(([name, operation]) => {
    const [method, params] = typeof operation === 'string' ? [operation] : operation;
    return [name, (id: number) => ({ method: `${namespace}.${method}`, params: { id, ...params } })] as const;
  });
  return [
    namespace.toLowerCase(),
    { namespace, fields: new Map(Object.entries(fields)), operations: new Map(requests) },
  ];
}

function ofPhases(fields: Fields): Fields {
  return Object.fromEntries(
    ['a', 'b', 'c'].flatMap((phase) =>
      Object.entries(fields).map(([path, each]) => [`${phase}_${path}`, each]),
    ),
  );
}

/** Only in the form that is reported, or the write could not be confirmed. */
function colourIn(value: Value): number[] {
  const colour = String(value).split(',').map(Number);
  const isByte = (each: number): boolean => Number.isInteger(each) && each >= 0 && each <= 255;
  if (colour.length === 3 && colour.every(isByte) && colour.join() === value) return colour;
  throw new Unsupported(`a colour is three numbers from 0 to 255, as in 255,128,0; not "${value}"`);
}

const MAINS = { voltage: number('V'), current: number('A'), pf: number(), freq: number('Hz') };
const PHASE = { ...MAINS, act_power: number('W'), aprt_power: number('VA') };
const PHASE_ENERGY = { total_act_energy: number('Wh'), total_act_ret_energy: number('Wh') };
const METER = {
  apower: number('W'),
  aprtpower: number('VA'),
  ...MAINS,
  'aenergy.total': number('Wh'),
  'ret_aenergy.total': number('Wh'),
  'temperature.tC': number('°C'),
};
const RADIO = { battery: number('%'), rssi: number('dBm') };

function light(namespace: string, ...extras: ('rgb' | 'white' | 'ct' | 'mode')[]): [string, Kind] {
  const method = `${namespace}.Set`;
  const colours: Fields = {
    rgb: {
      ...TEXT,
      read: (raw) => (Array.isArray(raw) && raw.every(Number.isFinite) ? raw.join() : null),
      write: (id, value) => ({ method, params: { id, rgb: colourIn(value) } }),
    },
    white: settable({ ...number(), min: 0, max: 255 }, method, 'white'),
    ct: settable(number('K'), method, 'ct'),
    mode: settable(TEXT, method, 'mode'),
  };
  const fields = {
    output: settable(BOOLEAN, method, 'on'),
    brightness: settable(PERCENT, method, 'brightness'),
    ...Object.fromEntries(extras.map((path) => [path, { ...colours[path], needsBrightness: true }])),
    ...METER,
  };
  return kind(namespace, fields, { toggle: 'Toggle' });
}

function virtual(namespace: string, field: Field): [string, Kind] {
  return kind(namespace, { value: settable(field, `${namespace}.Set`, 'value') });
}

function thermostatSetting(field: Field, name: string): Field {
  const method = 'Thermostat.SetConfig';
  return { ...field, write: (id, value) => ({ method, params: { id, config: { id, [name]: value } } }) };
}

/** By the part of a component's key before the colon. */
export const KINDS: ReadonlyMap<string, Kind> = new Map([
  kind('Switch', { output: settable(BOOLEAN, 'Switch.Set', 'on'), ...METER }, { toggle: 'Toggle' }),
  kind(
    'Cover',
    {
      state: TEXT,
      current_pos: settable(PERCENT, 'Cover.GoToPosition', 'pos'),
      slat_pos: settable(PERCENT, 'Cover.GoToPosition', 'slat_pos'),
      ...METER,
    },
    { open: 'Open', close: 'Close', stop: 'Stop' },
  ),
  light('Light'),
  light('RGB', 'rgb'),
  light('RGBW', 'rgb', 'white'),
  light('CCT', 'ct'),
  light('RGBCCT', 'rgb', 'ct', 'mode'),
  kind('Input', {
    state: BOOLEAN,
    percent: number('%'),
    xpercent: number(),
    'counts.total': number(),
    'counts.xtotal': number(),
    freq: number('Hz'),
    xfreq: number(),
  }),
  kind('EM', {
    total_act_power: number('W'),
    total_aprt_power: number('VA'),
    total_current: number('A'),
    n_current: number('A'),
    ...ofPhases(PHASE),
  }),
  kind('EMData', { total_act: number('Wh'), total_act_ret: number('Wh'), ...ofPhases(PHASE_ENERGY) }),
  kind('EM1', PHASE),
  kind('EM1Data', PHASE_ENERGY),
  kind('PM1', METER),
  kind('Temperature', { tC: number('°C') }),
  kind('Humidity', { rh: number('%') }),
  kind('Illuminance', { lux: number('lx'), illumination: TEXT }),
  kind('Voltmeter', { voltage: number('V'), xvoltage: number() }),
  kind('DevicePower', {
    'battery.percent': number('%'),
    'battery.V': number('V'),
    'external.present': BOOLEAN,
  }),
  kind('Smoke', { alarm: BOOLEAN, mute: BOOLEAN }, { mute: 'Mute' }),
  kind('Flood', { alarm: BOOLEAN, mute: BOOLEAN }),
  kind('Thermostat', {
    enable: thermostatSetting(BOOLEAN, 'enable'),
    target_C: thermostatSetting(number('°C'), 'target_C'),
    current_C: number('°C'),
    output: BOOLEAN,
  }),
  kind('BluTrv', {
    target_C: {
      ...number('°C'),
      write: (id, value) => ({
        method: 'BluTrv.Call',
        params: { id, method: 'Trv.SetTarget', params: { id: 0, target_C: value } },
      }),
    },
    current_C: number('°C'),
    pos: number('%'),
    ...RADIO,
  }),
  virtual('Boolean', BOOLEAN),
  virtual('Number', number()),
  virtual('Text', TEXT),
  virtual('Enum', TEXT),
  kind('Button', {}, { push: ['Trigger', { event: 'single_push' }] }),
  kind('BTHomeDevice', RADIO),
  kind('BTHomeSensor', { value: { ...number(), isAnyType: true } }),
  kind('Script', { running: BOOLEAN }),
  kind('WiFi', { rssi: { ...number('dBm'), read: (raw) => (typeof raw === 'number' && raw) || null } }),
  kind('Sys', {
    restart_required: BOOLEAN,
    available_updates: { ...TEXT, read: (raw) => textAt(raw, 'stable', 'version') ?? 'none' },
  }),
]);
