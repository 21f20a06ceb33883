import { fail } from './errors.ts';
import { TEMPLATE_LIMITS } from './limits.ts';
import {
  failAsTooLarge,
  integer,
  isInteger,
  isNumeric,
  type Numeric,
  type Value,
  WholeFloat,
} from './values.ts';

const DECIMAL = /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/;
const NOT_FINITE = /^[+-]?(nan|inf|infinity)$/;
const PREFIX_BASES = new Map([
  ['0b', 2],
  ['0o', 8],
  ['0x', 16],
]);

export function numberOf(value: Numeric): number {
  if (value instanceof WholeFloat) return value.value;
  // An int has no negative zero.
  return Number(value) + 0;
}

/** Python's float(), or undefined where that refuses the value. No default saves an undefined one. */
export function toFloat(value: Value): number | undefined {
  if (value === undefined) fail('an undefined value is not a number');
  if (isNumeric(value)) return numberOf(value);
  if (typeof value !== 'string') return undefined;
  const text = value
    .trim()
    .toLowerCase()
    .replace(/(?<=\d)_(?=\d)/g, '');
  if (DECIMAL.test(text)) return Number(text);
  return NOT_FINITE.test(text) ? Number(text.replace(/inf.*/, 'Infinity')) : undefined;
}

/** Jinja's int filter, which also takes "21.5", or undefined where that gives its default. */
export function toInteger(value: Value, base = 10): number | bigint | undefined {
  if (isInteger(value)) return typeof value === 'bigint' ? value : Number(value);
  const exact = typeof value === 'string' ? parseInteger(value, base) : undefined;
  if (exact !== undefined) return exact;
  const number = toFloat(value) ?? NaN;
  return Number.isFinite(number) ? integer(BigInt(Math.trunc(number))) : undefined;
}

/** In base 0 the prefix decides. */
export function parseInteger(text: string, base: number): number | bigint | undefined {
  const signed = text.trim().toLowerCase();
  const unsigned = signed.replace(/^[+-]/, '');
  const prefixBase = PREFIX_BASES.get(unsigned.slice(0, 2));
  const radix = base || (prefixBase ?? 10);
  const digits = radix === prefixBase ? unsigned.replace(/^0._?/, '') : unsigned;
  if (radix < 2 || radix > 36 || !/^[\da-z]+(_[\da-z]+)*$/.test(digits)) return undefined;
  const values = Array.from(digits.replaceAll('_', ''), (digit) => parseInt(digit, radix));
  if (values.includes(NaN)) return undefined;
  if (values.length > TEMPLATE_LIMITS.integerBits) failAsTooLarge();
  const magnitude = values.reduce((sum, digit) => sum * BigInt(radix) + BigInt(digit), 0n);
  return integer(signed.startsWith('-') ? -magnitude : magnitude);
}
