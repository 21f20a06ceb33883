import { fail } from '../python/errors.ts';
import { parseJson } from '../python/json.ts';
import { ITEM_STEPS, nested, spend } from '../python/limits.ts';
import { order } from '../python/compare.ts';
import { numberOf } from '../python/numbers.ts';
import { paid, str } from '../python/print.ts';
import {
  entriesOf,
  expectInteger,
  isMapping,
  isNumeric,
  isTruthy,
  itemsOf,
  typeName,
  type Value,
} from '../python/values.ts';
import { ABSENT, builtin, type Builtins, defaultFor } from './builtin.ts';

interface Style {
  /** Python's json module puts spaces after separators, and writes only ASCII. orjson does neither. */
  library: 'json' | 'orjson';
  isSorted: boolean;
  indent: number | undefined;
}

export const JSON_FILTERS: Builtins = {
  // Jinja's own is safe to put in HTML.
  tojson: builtin({ indent: null }, (value, { indent }) => {
    const width = indent === null ? undefined : Math.max(expectInteger(indent), 0);
    return write(value, { library: 'json', isSorted: true, indent: width }, 0).replace(/[<>&']/g, escape);
  }),
  to_json: builtin({ ensure_ascii: false, pretty_print: false, sort_keys: false }, (value, options) => {
    const library = isTruthy(options.ensure_ascii) ? 'json' : 'orjson';
    const indent = isTruthy(options.pretty_print) ? 2 : undefined;
    return write(value, { library, isSorted: isTruthy(options.sort_keys), indent }, 0);
  }),
  from_json: builtin({ default: ABSENT }, (value, { default: fallback }) => {
    try {
      return parseJson(typeof value === 'string' ? value : '') as Value;
    } catch {
      return defaultFor(value, fallback, 'JSON');
    }
  }),
};

function write(value: Value, style: Style, depth: number): string {
  spend(ITEM_STEPS);
  const items = itemsOf(value);
  if (items)
    return `[${layOut(
      nested(() => items.map((item) => write(item, style, depth + 1))),
      style,
      depth,
    )}]`;
  if (!isMapping(value)) return scalar(value, style);
  const entries = entriesOf(value);
  if (style.isSorted) entries.sort(([a], [b]) => order(a, b));
  const colon = style.library === 'json' || style.indent !== undefined ? ': ' : ':';
  const parts = nested(() =>
    entries.map(
      ([key, item]) =>
        scalar(typeof key === 'string' ? key : scalar(key, style), style) +
        colon +
        write(item, style, depth + 1),
    ),
  );
  return `{${layOut(parts, style, depth)}}`;
}

function layOut(parts: string[], { library, indent }: Style, depth: number): string {
  if (indent === undefined || parts.length === 0) return parts.join(library === 'json' ? ', ' : ',');
  spend((parts.length + 1) * indent * (depth + 1));
  const margin = `\n${' '.repeat(indent * (depth + 1))}`;
  return `${margin}${parts.join(`,${margin}`)}\n${' '.repeat(indent * depth)}`;
}

function scalar(value: Value, { library }: Style): string {
  if (value === null || typeof value === 'boolean') return String(value);
  if (typeof value === 'string') {
    const text = paid(JSON.stringify(paid(value)));
    return library === 'json' ? text.replace(/[\u007f-\uffff]/g, escape) : text;
  }
  if (!isNumeric(value)) fail(`JSON cannot hold ${typeName(value)}`);
  if (Number.isFinite(numberOf(value))) return str(value);
  return library === 'json' ? String(numberOf(value)) : 'null';
}

function escape(character: string): string {
  return paid(`\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
}
