import { parseDecimal } from '../formats/decimal.ts';
import { numberIn } from '../protocol/readings.ts';
import { Unsupported } from './errors.ts';
import type { PropertyDescription, Value } from './thing.ts';

/** As a Peripheral shows it: numbers are plain decimals. Undefined if it is unknown. */
export function textOf(value: Value, { type }: PropertyDescription): string | undefined {
  if (value === null || (typeof value === 'number' && !Number.isFinite(value))) return undefined;
  const text = String(value);
  if (typeof value === 'number') return text.includes('e') ? parseDecimal(text)?.toFixed() : text;
  return type === 'number' && typeof value === 'string' ? parseDecimal(text.trim())?.toFixed() : text;
}

const STORED = {
  float32: (text: string): number => Math.fround(numberIn(text) ?? NaN),
  float64: (text: string): number => numberIn(text) ?? NaN,
  time: (text: string): number => Date.parse(text),
};

/** Whether a property with `storedAs` reports what it would make of the written text. */
export function isStoredForm(
  written: string,
  reported: string | undefined,
  { storedAs }: PropertyDescription,
): boolean {
  return (
    storedAs !== undefined &&
    reported !== undefined &&
    STORED[storedAs](written) === STORED[storedAs](reported)
  );
}

function numberFor(text: string, name: string, { min, max }: PropertyDescription): number | bigint {
  const exact = parseDecimal(text);
  if (!exact) throw new Unsupported(`${name} takes a number, and "${text}" is none`);
  const number = Number(exact);
  if (number < (min ?? number)) throw new Unsupported(`${name} takes at least ${min}, not ${text}`);
  if (number > (max ?? number)) throw new Unsupported(`${name} takes at most ${max}, not ${text}`);
  const isLarge = Math.abs(number) > Number.MAX_SAFE_INTEGER && exact.mod(1).eq(0);
  return isLarge ? BigInt(exact.toFixed()) : number;
}

/** What an operator has written, as the property takes it. Throws `Unsupported`. */
export function valueFor(text: string, name: string, property: PropertyDescription): NonNullable<Value> {
  const { type, options, isWritable } = property;
  if (!isWritable) throw new Unsupported(`${name} cannot be written`);
  if (type === 'number') return numberFor(text, name, property);
  if (type === 'boolean' && text !== 'true' && text !== 'false')
    throw new Unsupported(`${name} takes true or false, not "${text}"`);
  if (options && !options.includes(text))
    throw new Unsupported(`${name} takes one of ${options.slice(0, 16).join(', ')}; not "${text}"`);
  return type === 'boolean' ? text === 'true' : text;
}
