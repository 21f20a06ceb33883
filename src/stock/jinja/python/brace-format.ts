import { fail, quoted } from './errors.ts';
import { ITEM_STEPS, spend } from './limits.ts';
import { formatFloat, formatInteger, formatText, type Layout } from './format-value.ts';
import { numberOf } from './numbers.ts';
import { paid, str } from './print.ts';
import { type Integer, isInteger, isNumeric, type Numeric, typeName, type Value } from './values.ts';

const FIELD = /\{\{|\}\}|\{(\w*)(?::([^{}]{0,32}))?\}|[{}]/g;
const SPEC = /^(?:(.)?([<>=^]))?([-+ ]?)(#?)(0?)(\d*)(,?)(?:\.(\d+))?([bdeEfFgGosxX%]?)$/su;

/** str.format, without fields that reach into a value. */
export function braceFormat(format: string, values: Value[], named: ReadonlyMap<string, Value>): string {
  let next = 0;
  let isNumbered = false;
  const take = (name: string): Value => {
    if (/\D/.test(name)) return named.has(name) ? named.get(name) : fail(`no value is named ${quoted(name)}`);
    isNumbered ||= name !== '';
    const index = name === '' ? next++ : Number(name);
    if (isNumbered && next > 0) fail('a format has fields with and without numbers');
    return index < values.length ? values[index] : fail('a format has too few values');
  };
  return paid(format).replace(FIELD, (field, name: string | undefined, spec: string | undefined) => {
    spend(ITEM_STEPS);
    if (field === '{{' || field === '}}') return field.charAt(0);
    if (name === undefined) fail(`the format ${quoted(format)} is not supported`);
    return spec ? formatField(take(name), spec) : paid(str(take(name)));
  });
}

function formatField(value: Value, spec: string): string {
  const layout = layoutOf(spec, typeof value === 'string');
  const text = typeof value === 'string' ? textField(value, layout) : undefined;
  const number = isNumeric(value) ? numberField(value, layout) : undefined;
  return text ?? number ?? fail(`cannot format ${typeName(value)} with ${quoted(spec)}`);
}

function layoutOf(spec: string, isText: boolean): Layout {
  const [, fill, align, sign = '', prefix, zero, width, separator = '', precision, type = ''] =
    SPEC.exec(spec) ?? fail(`the format ${quoted(spec)} is not supported`);
  const numberAlign = zero ? '=' : '>';
  return {
    fill: fill ?? (zero || ' '),
    align: align ?? (isText ? '<' : numberAlign),
    sign: sign === '-' && !isText ? '' : sign,
    hasPrefix: Boolean(prefix),
    width: Number(width),
    separator,
    precision: precision === undefined ? undefined : Number(precision),
    type,
  };
}

function textField(value: string, layout: Layout): string | undefined {
  const isForNumbers = layout.sign || layout.hasPrefix || layout.separator || layout.align === '=';
  return isForNumbers || !'s'.includes(layout.type) ? undefined : formatText(value, layout);
}

function numberField(value: Numeric, layout: Layout): string | undefined {
  if (layout.separator && (layout.fill === '0' || /[boxX]/.test(layout.type))) return undefined;
  if (isInteger(value) && 'bdoxX'.includes(layout.type))
    return layout.precision === undefined ? formatInteger(BigInt(value as Integer), layout) : undefined;
  return 'eEfFgG%'.includes(layout.type) ? formatFloat(numberOf(value), layout) : undefined;
}
