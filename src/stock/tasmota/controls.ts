// What can be written and operated: relays, lights, fans and shutters.
import { Unsupported } from '../errors.ts';
import type { PropertyDescription, Value } from '../thing.ts';
import type { Command } from './replies.ts';

type Control = Omit<PropertyDescription, 'id'>;

export const RELAY = /^POWER(\d{0,2})$/;
const SHUTTER = /^Shutter(\d{1,2})\.Position$/;
const PERCENT: Control = { type: 'number', unit: '%', min: 0, max: 100 };

/** Each key of STATE is also the command that sets it. */
const CONTROLS: [id: RegExp, control: Control][] = [
  [RELAY, { type: 'boolean' }],
  [/^(Dimmer[12]?|White|Channel\d{1,2})$/, PERCENT],
  [/^CT$/, { type: 'number', unit: 'mired', min: 153, max: 500 }],
  [/^Color$/, { type: 'text' }],
  [/^FanSpeed$/, { type: 'number', min: 0, max: 3 }],
];

/** Whether a key of STATE or RESULT can be one, at less cost than finding out which. */
export const mayBeControl = (key: string): boolean =>
  /^(POWER|Dimmer|White|Channel\d|CT$|Color$|FanSpeed)/.test(key);

export function controlOf(id: string): PropertyDescription | undefined {
  const control = SHUTTER.test(id) ? PERCENT : CONTROLS.find(([pattern]) => pattern.test(id))?.[1];
  return control && { id, ...control, isWritable: true };
}

/** SetOption17 has a colour reported as `255,0,0`. It is always shown as `FF0000`. */
export function hexOf(colour: string): string {
  if (!/^\d{1,3}(,\d{1,3}){1,4}$/.test(colour)) return colour;
  return Buffer.from(colour.split(',').map(Number)).toString('hex').toUpperCase();
}

/** Only a value that the device can report back as it was written, for nothing else could be confirmed. */
export function writeCommand(
  id: string,
  value: NonNullable<Value>,
  colourDigits: number | undefined,
): Command {
  if (typeof value === 'boolean') return { name: id.replace('POWER', 'Power'), payload: value ? '1' : '0' };
  const payload = String(value);
  if (id === 'Color') {
    if (new RegExp(`^[0-9A-F]{${colourDigits ?? '4,10'}}$`).test(payload))
      return { name: id, payload: `#${payload}` };
    throw new Unsupported(
      `color takes ${colourDigits ?? 'up to 10'} hex digits in capitals, two for each channel`,
    );
  }
  if (!/^\d+$/.test(payload)) throw new Unsupported(`Tasmota takes a whole number, not ${payload}`);
  return { name: id.replace(SHUTTER, 'ShutterPosition$1'), payload };
}

/** Those that come with a property, by their ids. */
export function operationsOf(id: string): [id: string, command: Command][] {
  const relay = RELAY.exec(id)?.[1];
  if (relay !== undefined) return [[`toggle${relay}`, { name: `Power${relay}`, payload: '2' }]];
  const shutter = SHUTTER.exec(id)?.[1];
  if (shutter === undefined) return [];
  return ['Open', 'Close', 'Stop'].map((verb) => [
    `Shutter${shutter}.${verb}`,
    { name: `Shutter${verb}${shutter}`, payload: '' },
  ]);
}
