import { fail } from './errors.ts';
import { ITEM_STEPS, spend, TEMPLATE_LIMITS } from './limits.ts';
import { bitLength, isNegative, magnitudeOf, nearestFloat, ratioOf } from './exact.ts';
import { numberOf } from './numbers.ts';
import { percentFormat } from './percent-format.ts';
import { paid, str } from './print.ts';
import {
  failAsTooLarge,
  float,
  type Integer,
  integer,
  isInteger,
  isNumeric,
  itemsOf,
  Tuple,
  typeName,
  type Value,
} from './values.ts';

export type Operator = (left: Value, right: Value) => Value;

const MAX_EXACT_EXPONENT = 32;

export const OPERATORS = {
  '+': (left, right) => concatenate(left, right) ?? add(left, right),
  '-': numeric(
    '-',
    (a, b) => integer(a - b),
    (a, b) => a - b,
  ),
  '*': (left, right) => repeat(left, right) ?? repeat(right, left) ?? multiply(left, right),
  '/': numeric(
    '/',
    (a, b) => float(nearestFloat([a, divisor(b)])),
    (a, b) => a / divisor(b),
  ),
  '//': numeric('//', (a, b) => integer((a - integerModulo(a, b)) / b), floorDivide),
  '%': (left, right) => (typeof left === 'string' ? percentFormat(left, right) : modulo(left, right)),
  '**': numeric('**', integerPower, floatPower),
  '~': (left, right) => paid(str(left) + str(right)),
} satisfies Record<string, Operator>;

const add = numeric(
  '+',
  (a, b) => integer(a + b),
  (a, b) => a + b,
);
const multiply = numeric(
  '*',
  (a, b) => integer(a * b),
  (a, b) => a * b,
);
const modulo = numeric('%', (a, b) => integer(integerModulo(a, b)), floatModulo);

export function withSign(value: Value, sign: 1 | -1): Value {
  if (!isNumeric(value)) fail(`${typeName(value)} has no sign`);
  return multiply(value, sign);
}

function numeric(
  symbol: string,
  ofIntegers: (left: bigint, right: bigint) => Value,
  ofFloats: (left: number, right: number) => number,
): Operator {
  return (left, right) => {
    spend(ITEM_STEPS);
    if (!isNumeric(left) || !isNumeric(right))
      fail(`cannot apply ${symbol} to ${typeName(left)} and ${typeName(right)}`);
    if (isInteger(left) && isInteger(right))
      return ofIntegers(BigInt(left as Integer), BigInt(right as Integer));
    return float(ofFloats(numberOf(left), numberOf(right)));
  };
}

function concatenate(left: Value, right: Value): Value {
  if (typeof left === 'string' && typeof right === 'string') return paid(left + right);
  const first = itemsOf(left);
  const second = itemsOf(right);
  if (!first || !second || Array.isArray(left) !== Array.isArray(right)) return undefined;
  spend((first.length + second.length) * ITEM_STEPS);
  return sameKind(left, [...first, ...second]);
}

function repeat(sequence: Value, count: Value): Value {
  const items = typeof sequence === 'string' ? sequence : itemsOf(sequence);
  if (items === undefined || !isInteger(count)) return undefined;
  const times = items.length === 0 ? 0 : Math.max(Number(count), 0);
  spend(items.length * times * (typeof items === 'string' ? 1 : ITEM_STEPS));
  if (typeof items === 'string') return items.repeat(times);
  return sameKind(sequence, Array.from({ length: times }, () => items).flat());
}

function sameKind(model: Value, items: Value[]): Value {
  return model instanceof Tuple ? new Tuple(items) : items;
}

function divisor<T extends number | bigint>(value: T): T {
  return Number(value) === 0 ? fail('it divides by zero') : value;
}

// A remainder has the sign of the divisor.
function integerModulo(left: bigint, right: bigint): bigint {
  return ((left % divisor(right)) + right) % right;
}

function floatModulo(left: number, right: number): number {
  const remainder = left % divisor(right);
  if (remainder === 0) return isNegative(right) ? -0 : 0;
  return remainder < 0 === right < 0 ? remainder : remainder + right;
}

// Math.floor(1 / 0.1) is 10, which does not go with a remainder of almost 0.1.
function floorDivide(left: number, right: number): number {
  const remainder = left % divisor(right);
  const quotient = (left - remainder) / right - (remainder !== 0 && remainder < 0 !== right < 0 ? 1 : 0);
  if (quotient === 0) return isNegative(left / right) ? -0 : 0;
  return Math.floor(quotient) + (quotient - Math.floor(quotient) > 0.5 ? 1 : 0);
}

function integerPower(base: bigint, exponent: bigint): Value {
  if (exponent < 0n) return float(floatPower(Number(base), Number(exponent)));
  if (magnitudeOf(base) <= 1n) return integer(base ** (exponent === 0n ? 0n : 2n - (exponent % 2n)));
  if ((bitLength(base) - 1) * Number(exponent) > TEMPLATE_LIMITS.integerBits) failAsTooLarge();
  return integer(base ** exponent);
}

function floatPower(base: number, exponent: number): number {
  if (base === 1 || (base === -1 && Math.abs(exponent) === Infinity)) return 1;
  if (!Number.isFinite(base) || !Number.isFinite(exponent)) return base ** exponent;
  const power = exactPower(base, exponent) ?? base ** exponent;
  return Number.isFinite(power) ? power : fail('a power is out of range');
}

// V8 makes 10 ** -5 into 0.000009999999999999999.
function exactPower(base: number, exponent: number): number | undefined {
  if (base === 0 || !Number.isInteger(exponent) || Math.abs(exponent) > MAX_EXACT_EXPONENT) return undefined;
  const [numerator, denominator] = ratioOf(base);
  const top = numerator ** BigInt(Math.abs(exponent));
  const bottom = denominator ** BigInt(Math.abs(exponent));
  return nearestFloat(exponent < 0 ? [bottom, top] : [top, bottom]);
}
