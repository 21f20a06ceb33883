import { ITEM_STEPS, nested, spend } from './limits.ts';
import { DateTime } from './date-time.ts';
import { entriesOf, isMapping, Tuple, type Value, WholeFloat } from './values.ts';

const ESCAPES = new Map([
  ['\n', '\\n'],
  ['\r', '\\r'],
  ['\t', '\\t'],
  ['\\', '\\\\'],
]);

/** Python's str(). */
export function str(value: Value): string {
  if (typeof value === 'string') return value;
  if (typeof value === 'number') return Number.isSafeInteger(value) ? String(value) : printFloat(value);
  return value === undefined ? '' : repr(value);
}

export function repr(value: Value): string {
  spend(ITEM_STEPS);
  if (value === undefined) return 'Undefined';
  if (value === null) return 'None';
  if (typeof value === 'boolean') return value ? 'True' : 'False';
  if (typeof value === 'string') return quote(value);
  if (typeof value === 'number') return str(value);
  if (typeof value === 'bigint') return paid(String(value));
  if (value instanceof WholeFloat) return printFloat(value.value);
  if (value instanceof DateTime) return value.isoformat(' ');
  return nested(() => {
    if (isMapping(value)) {
      const entries = entriesOf(value).map(([key, item]) => `${repr(key)}: ${repr(item)}`);
      return `{${entries.join(', ')}}`;
    }
    if (!(value instanceof Tuple)) return `[${value.map(repr).join(', ')}]`;
    return `(${value.items.map(repr).join(', ')}${value.items.length === 1 ? ',' : ''})`;
  });
}

export function paid(text: string): string {
  spend(text.length);
  return text;
}

export function printFloat(value: number): string {
  if (!Number.isFinite(value)) return String(value).toLowerCase().replace('infinity', 'inf');
  if (value === 0) return Object.is(value, -0) ? '-0.0' : '0.0';
  const magnitude = Math.abs(value);
  if (magnitude < 1e-4 || magnitude >= 1e16) return value.toExponential().replace(/(?<=e.)\d$/, '0$&');
  return Number.isInteger(value) ? `${value}.0` : String(value);
}

function quote(text: string): string {
  const mark = paid(text).includes("'") && !text.includes('"') ? '"' : "'";
  const escaped = text.replace(/(?! )[\\\p{C}\p{Z}]/gu, escape).replaceAll(mark, `\\${mark}`);
  return mark + escaped + mark;
}

function escape(character: string): string {
  spend(ITEM_STEPS);
  const hex = (character.codePointAt(0) ?? 0).toString(16);
  if (hex.length <= 2) return ESCAPES.get(character) ?? `\\x${hex.padStart(2, '0')}`;
  return hex.length <= 4 ? `\\u${hex.padStart(4, '0')}` : `\\U${hex.padStart(8, '0')}`;
}
