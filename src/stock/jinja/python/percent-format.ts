import { fail, quoted } from './errors.ts';
import { ITEM_STEPS, spend } from './limits.ts';
import { formatFloat, formatInteger, formatText, type Layout } from './format-value.ts';
import { hasKey, lookUp } from './members.ts';
import { numberOf, toInteger } from './numbers.ts';
import { paid, repr, str } from './print.ts';
import { isInteger, isMapping, isNumeric, Tuple, typeName, type Value } from './values.ts';

// All after the % is optional, so a match never backtracks far.
const FIELD = /%(?:\((\w*)\))?([-+ #0]*)(\d*)(?:\.(\d*))?(.?)/gs;

/** `format % operand`. */
export function percentFormat(format: string, operand: Value): string {
  const values = operand instanceof Tuple ? operand.items : [operand];
  let used = 0;
  const take = (key: string | undefined): Value => {
    if (key === undefined) return used < values.length ? values[used++] : fail('a format has too few values');
    used = values.length;
    return isMapping(operand) && hasKey(operand, key)
      ? lookUp(operand, key)
      : fail(`no value is named ${quoted(key)}`);
  };
  const text = paid(format).replace(
    FIELD,
    (field, key: string | undefined, ...parts: (string | undefined)[]) => {
      spend(ITEM_STEPS);
      return field === '%%' ? '%' : formatField(take(key), layoutOf(parts));
    },
  );
  // Python lets whatever has members go unused.
  const hasMembers = operand === undefined || isMapping(operand) || Array.isArray(operand);
  return used === values.length || hasMembers ? text : fail('a format has too many values');
}

function layoutOf([flags = '', width, precision, type = '']: (string | undefined)[]): Layout {
  const isZeroed = flags.includes('0') && !flags.includes('-') && !'sr'.includes(type);
  const align = flags.includes('-') ? '<' : '>';
  return {
    fill: isZeroed ? '0' : ' ',
    align: isZeroed ? '=' : align,
    sign: ['+', ' '].find((sign) => flags.includes(sign)) ?? '',
    hasPrefix: flags.includes('#'),
    width: Number(width),
    separator: '',
    precision: precision === undefined ? undefined : Number(precision),
    type,
  };
}

function formatField(value: Value, layout: Layout): string {
  const { type } = layout;
  if (type === 's' || type === 'r') return formatText(type === 's' ? str(value) : repr(value), layout);
  if (!/^[diuxXoeEfFgG]$/.test(type)) fail(`the format ${quoted(`%${type}`)} is not supported`);
  if (isNumeric(value)) {
    if ('eEfFgG'.includes(type)) return formatFloat(numberOf(value), layout);
    const whole = 'diu'.includes(type) || isInteger(value) ? toInteger(value) : undefined;
    if (whole !== undefined) return formatInteger(BigInt(whole), layout);
  }
  fail(`cannot format ${typeName(value)} with %${type}`);
}
