// The readings in a SENSOR message, which has a key for each sensor that the firmware has found.
import type { Value } from '../thing.ts';
import { textOf, type Json } from './json.ts';

/** Those that the owner can choose. A message names one only beside a reading that has it. */
export interface ChosenUnits {
  TempUnit?: string;
  PressureUnit?: string;
  SpeedUnit?: string;
}

const CHOSEN_UNITS = ['TempUnit', 'PressureUnit', 'SpeedUnit'] as const;

const MAX_DEPTH = 4;
/** They are no readings, or change by themselves at every message. */
const SKIPPED = new Set<string>([
  ...CHOSEN_UNITS,
  'Time',
  'Epoch',
  'Uptime',
  'UptimeSec',
  'Heap',
  'LastSeen',
  'LastSeenEpoch',
]);
/** A script can add anything to the message. */
export const SECRET = /passw|pwd|ssid|secret|token|mqttuser|key(\.|$)/i;

const UNITS: [key: RegExp, unit: string][] = [
  [/^(Humidity|Moisture|Battery(Percentage)?|Position|Target)$/, '%'],
  [/^(Voltage|BatteryVoltage)$/, 'V'],
  [/^Current(Neutral)?$/, 'A'],
  [/^(Active)?Power(Total)?$/, 'W'],
  [/^ApparentPower$/, 'VA'],
  [/^ReactivePower$/, 'var'],
  [/^Frequency$/, 'Hz'],
  [/^Illuminance$/, 'lx'],
  [/^(CarbonDioxide|eCO2)$/, 'ppm'],
  [/^TVOC$/, 'ppb'],
  [/^(PM|CF)\d/, 'µg/m³'],
  [/^Distance$/, 'cm'],
  [/^Weight$/, 'kg'],
];
const ENERGY_UNITS: [key: RegExp, unit: string][] = [
  [/^(Total(Tariff)?|Today(Sum\w+)?|Yesterday|(Ex|Im)port(Active|Tariff))$/, 'kWh'],
  [/^(Ex|Im)portReactive$/, 'kvarh'],
  [/^Period$/, 'Wh'],
  [/^PhaseAngle$/, '°'],
];

/** `id` is a path such as `ENERGY.Power.2`, whose last key that is no index says what is measured. */
export function unitOf(id: string, chosen: ChosenUnits): string | undefined {
  const path = id.replace(/(\.\d+)+$/, '');
  const key = path.slice(path.lastIndexOf('.') + 1);
  if (/^(\w*Temperature\d*|DewPoint|HeatIndex)$/.test(key)) return chosen.TempUnit && `°${chosen.TempUnit}`;
  if (/^(Sea)?Pressure$/.test(key)) return chosen.PressureUnit;
  if (/\.Speed(\.(Act|Avg|Min|Max))?$/.test(path)) return chosen.SpeedUnit;
  // A Zigbee device's is 1 for on.
  if (key === 'Power' && id.startsWith('Zb')) return undefined;
  const units = id.startsWith('ENERGY.') ? [...ENERGY_UNITS, ...UNITS] : UNITS;
  return units.find(([pattern]) => pattern.test(key))?.[1];
}

/** Returns whether one has changed. */
export function noteUnits(json: Json, chosen: ChosenUnits): boolean {
  let hasChanged = false;
  for (const key of CHOSEN_UNITS) {
    const unit = textOf(json[key])?.slice(0, 8);
    if (unit === undefined || unit === chosen[key]) continue;
    chosen[key] = unit;
    hasChanged = true;
  }
  return hasChanged;
}

/** An array's items are counted from 1, as Tasmota counts phases. */
export function eachReading(
  json: object,
  visit: (id: string, value: Value) => void,
  path = '',
  depth = 1,
): void {
  const isArray = Array.isArray(json);
  for (const [key, value] of Object.entries(json) as [string, Value | object][]) {
    if (SKIPPED.has(key)) continue;
    const id = path + (isArray ? Number(key) + 1 : key);
    if (typeof value !== 'object' || value === null) visit(id, value);
    else if (depth < MAX_DEPTH) eachReading(value, visit, `${id}.`, depth + 1);
  }
}
