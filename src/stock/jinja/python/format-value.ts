// Lays out one value, for both `%` and str.format.
import { fail } from './errors.ts';
import { spend } from './limits.ts';
import { digitsOf, isNegative, magnitudeOf } from './exact.ts';
import { printFloat } from './print.ts';
import { charactersOf } from './values.ts';

export interface Layout {
  fill: string;
  /** `=` pads between the sign and the digits. */
  align: string;
  /** What a number that is not negative begins with. */
  sign: string;
  hasPrefix: boolean;
  width: number;
  /** Between thousands. */
  separator: string;
  precision: number | undefined;
  type: string;
}

const MAX_PRECISION = 100;
const BASES = new Map([
  ['b', 2],
  ['o', 8],
  ['x', 16],
]);

export function formatText(text: string, layout: Layout): string {
  return pad('', charactersOf(text).slice(0, layout.precision).join(''), layout);
}

export function formatInteger(value: bigint, layout: Layout): string {
  const type = layout.type.toLowerCase();
  const base = BASES.get(type);
  const digits = magnitudeOf(value).toString(base).padStart(precisionOf(layout, 0), '0');
  const prefix = base && layout.hasPrefix ? `0${type}` : '';
  return padNumber((value < 0n ? '-' : layout.sign) + prefix, digits, layout);
}

export function formatFloat(value: number, layout: Layout): string {
  if (layout.hasPrefix) fail('the flag # is not supported for a float');
  const isPercent = layout.type === '%';
  const magnitude = Math.abs(isPercent ? value * 100 : value);
  const digits = Number.isFinite(magnitude) ? floatDigits(magnitude, layout) : printFloat(magnitude);
  return padNumber(isNegative(value) ? '-' : layout.sign, isPercent ? `${digits}%` : digits, layout);
}

function floatDigits(value: number, layout: Layout): string {
  const type = layout.type.toLowerCase();
  const precision = precisionOf(layout, 6);
  if (type === 'f' || type === '%') return fixed(value, precision);
  if (type === 'e') return scientific(value, precision);
  if (type === '' && layout.precision === undefined) return printFloat(value);
  const places = Math.max(precision - 1, 0);
  const long = scientific(value, places);
  const exponent = Number(long.split('e')[1]);
  // Without a type, a point and a digit always follow, and count as one more place.
  if (exponent < -4 || exponent > (type === '' ? places - 1 : places))
    return long.replace(/\.0*e|(\.\d*?)0*e/, '$1e');
  const short = fixed(value, places - exponent).replace(/\.0*$|(\.\d*?)0*$/, '$1');
  return type === '' && !short.includes('.') ? `${short}.0` : short;
}

function fixed(value: number, places: number): string {
  return withPoint(digitsOf(value, places), places);
}

function scientific(value: number, places: number): string {
  let exponent = Number(value.toExponential(MAX_PRECISION).split('e')[1]);
  if (digitsOf(value, places - exponent).length > places + 1) exponent++;
  const mantissa = withPoint(digitsOf(value, places - exponent), places);
  return `${mantissa}e${exponent < 0 ? '-' : '+'}${String(Math.abs(exponent)).padStart(2, '0')}`;
}

function withPoint(digits: string, places: number): string {
  const padded = digits.padStart(places + 1, '0');
  return places === 0 ? padded : `${padded.slice(0, -places)}.${padded.slice(-places)}`;
}

function precisionOf({ precision }: Layout, otherwise: number): number {
  if ((precision ?? 0) > MAX_PRECISION) fail(`a precision is over ${MAX_PRECISION}`);
  return precision ?? otherwise;
}

function padNumber(sign: string, digits: string, layout: Layout): string {
  const grouped = layout.separator
    ? digits.replace(/^\d+/, (whole) => group(whole, layout.separator))
    : digits;
  const isUpper = layout.type !== layout.type.toLowerCase();
  return isUpper ? pad(sign.toUpperCase(), grouped.toUpperCase(), layout) : pad(sign, grouped, layout);
}

function group(digits: string, separator: string): string {
  return digits.replace(/\d/g, (digit, at: number) =>
    at > 0 && (digits.length - at) % 3 === 0 ? separator + digit : digit,
  );
}

function pad(sign: string, body: string, { fill, align, width }: Layout): string {
  spend(width);
  const room = Math.max(width - sign.length - charactersOf(body).length, 0);
  if (align === '=') return sign + fill.repeat(room) + body;
  if (align === '<') return sign + body + fill.repeat(room);
  const before = align === '^' ? Math.floor(room / 2) : room;
  return fill.repeat(before) + sign + body + fill.repeat(room - before);
}
