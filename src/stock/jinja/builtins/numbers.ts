import { fail } from '../python/errors.ts';
import { withSign } from '../python/arithmetic.ts';
import { order } from '../python/compare.ts';
import { roundTo } from '../python/exact.ts';
import { numberOf, toFloat, toInteger } from '../python/numbers.ts';
import {
  expectInteger,
  float,
  type Integer,
  integer,
  isInteger,
  isNumeric,
  isTruthy,
  typeName,
  type Value,
} from '../python/values.ts';
import {
  ABSENT,
  binary,
  type Builtin,
  builtin,
  type Builtins,
  defaultFor,
  REQUIRED,
  unary,
} from './builtin.ts';

const TRUE_WORDS = ['1', 'true', 'yes', 'on', 'enable'];
const FALSE_WORDS = ['0', 'false', 'no', 'off', 'disable'];

export const isNumber = unary((value) => Number.isFinite(toFloat(value)));

/** Each is both a filter and a function. */
export const NUMBER_FUNCTIONS: Builtins = {
  float: ofFloat((number) => number),
  int: builtin(
    { default: ABSENT, base: 10 },
    (value, { default: fallback, base }) =>
      toInteger(value, isInteger(base) ? Number(base) : -1) ?? defaultFor(value, fallback, 'an integer'),
  ),
  bool: builtin(
    { default: ABSENT },
    (value, { default: fallback }) => toBoolean(value) ?? defaultFor(value, fallback, 'a boolean'),
  ),
  is_number: isNumber,
  sqrt: ofFloat((number) => (number < 0 ? undefined : Math.sqrt(number))),
  log: builtin(
    { base: Math.E, default: ABSENT },
    (value, { base, default: fallback }) =>
      logarithm(value, base) ?? defaultFor(value, fallback, 'a positive number'),
  ),
  bitwise_and: bitwise((left, right) => left & right),
  bitwise_or: bitwise((left, right) => left | right),
  bitwise_xor: bitwise((left, right) => left ^ right),
};

export const NUMBER_FILTERS: Builtins = {
  abs: unary((value) => {
    if (!isNumeric(value)) fail(`${typeName(value)} is not a number`);
    return isInteger(value)
      ? withSign(value, order(value, 0) < 0 ? -1 : 1)
      : float(Math.abs(numberOf(value)));
  }),
  round: builtin(
    { precision: 0, method: 'common', default: ABSENT },
    (value, { precision, method, default: fallback }) =>
      round(value, expectInteger(precision), method) ?? defaultFor(value, fallback, 'a number'),
  ),
  multiply: withAmount((number, amount) => number * amount),
  add: withAmount((number, amount) => number + amount),
};

function ofFloat(compute: (number: number) => number | undefined): Builtin {
  return builtin({ default: ABSENT }, (value, { default: fallback }) => {
    const number = toFloat(value);
    const result = number === undefined ? undefined : compute(number);
    return result === undefined ? defaultFor(value, fallback, 'a number') : float(result);
  });
}

function withAmount(compute: (number: number, amount: number) => number): Builtin {
  return builtin({ amount: REQUIRED, default: ABSENT }, (value, { amount, default: fallback }) => {
    const number = toFloat(value);
    if (number !== undefined && amount === undefined) fail('an undefined value is not a number');
    if (number === undefined || !isNumeric(amount)) return defaultFor(value, fallback, 'a number');
    return float(compute(number, numberOf(amount)));
  });
}

function bitwise(compute: (left: bigint, right: bigint) => bigint): Builtin {
  return binary((left, right) => {
    for (const operand of [left, right]) expectInteger(operand);
    const result = integer(compute(BigInt(left as Integer), BigInt(right as Integer)));
    return typeof left === 'boolean' && typeof right === 'boolean' ? result === 1 : result;
  });
}

function toBoolean(value: Value): boolean | undefined {
  if (isNumeric(value)) return isTruthy(value);
  const word = typeof value === 'string' ? value.trim().toLowerCase() : '';
  if (TRUE_WORDS.includes(word)) return true;
  return FALSE_WORDS.includes(word) ? false : undefined;
}

function logarithm(value: Value, base: Value): Value {
  const radix = toFloat(base);
  const number = radix === undefined ? undefined : toFloat(value);
  if (number === undefined || radix === undefined || number <= 0 || radix <= 0) return undefined;
  return radix === 1 ? fail('it divides by zero') : float(Math.log(number) / Math.log(radix));
}

/** Unlike Jinja's own, Home Assistant's takes strings, and gives an int for a precision of 0. */
function round(value: Value, precision: number, method: Value): Value {
  const number = toFloat(value);
  if (number === undefined) return undefined;
  const scale = Number(`1e${precision}`);
  const isWhole = precision === 0 || method === 'ceil' || method === 'floor' || method === 'half';
  if (isWhole && Number.isNaN(number)) return undefined;
  let rounded: number;
  // Adding 0 drops the sign of a zero, which Python loses on the way through an int.
  if (method === 'ceil' || method === 'floor') rounded = (Math[method](number * scale) + 0) / scale;
  else if (method === 'half') rounded = (roundTo(number * 2, 0) + 0) / 2;
  else rounded = roundTo(number, precision);
  if (isWhole && !Number.isFinite(rounded)) fail('cannot round infinity');
  return precision === 0 ? toInteger(float(rounded)) : float(rounded);
}
