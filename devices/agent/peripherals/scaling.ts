// value = raw * scale + offset, in exact decimals: floats would add noise, and lose digits of 64-bit counters.
import { BadRequest, type Params } from './driver.ts';
import { choice, decimal, isNumber, quoted } from './params.ts';

/** digits * 10^exponent */
interface Decimal {
  digits: bigint;
  exponent: number;
}

export interface Scaling {
  /** Whether values are the raw numbers. */
  isPlain: boolean;
  valueOf(raw: string): string;
  /** The nearest whole raw number. Without scaling, a fraction is refused. */
  wholeRawOf(value: string): bigint;
  rawOf(value: string): number;
}

export const SCALING_PARAMS = ['scale', 'offset'];

export function scalingFrom(params: Params): Scaling {
  const [factor, shift] = [decimal(params, 'scale', 1), decimal(params, 'offset', 0)];
  if (factor === 0) throw new BadRequest('param scale must not be 0');
  const [scale, offset] = [parse(String(factor)), parse(String(shift))];
  const isPlain = factor === 1 && shift === 0;
  const unshifted = (value: string): Decimal => sum(parse(value), { ...offset, digits: -offset.digits });
  return {
    isPlain,
    valueOf(raw) {
      const { digits, exponent } = parse(raw);
      return format(sum({ digits: digits * scale.digits, exponent: exponent + scale.exponent }, offset));
    },
    wholeRawOf(value) {
      const [dividend, divisor] = aligned(unshifted(value), scale);
      if (isPlain && dividend % divisor !== 0n)
        throw new BadRequest(`${quoted(value)} is not a whole number`);
      return (2n * dividend) / divisor - dividend / divisor;
    },
    rawOf(value) {
      const raw = Number(format(unshifted(value))) / factor;
      return isPlain ? raw : Number(raw.toPrecision(15));
    },
  };
}

/** For drivers of text: the scaling of a number, or undefined for a string. */
export function textScalingFrom(params: Params): Scaling | undefined {
  const isScaled = SCALING_PARAMS.some((name) => name in params);
  const type = choice(params, 'type', isScaled ? ['number'] : ['string', 'number']);
  return type === 'number' ? scalingFrom(params) : undefined;
}

function parse(text: string): Decimal {
  if (!isNumber(text.trim())) throw new BadRequest(`${quoted(text)} is not a number`);
  const [mantissa = '', exponent = '0'] = text.trim().split(/e/i);
  const [whole = '', fraction = ''] = mantissa.split('.');
  return { digits: BigInt(whole + fraction), exponent: Number(exponent) - fraction.length };
}

/** Both as whole numbers of the same unit, and that unit's exponent. */
function aligned(a: Decimal, b: Decimal): [bigint, bigint, number] {
  const exponent = Math.min(a.exponent, b.exponent);
  const widen = (number: Decimal): bigint => number.digits * 10n ** BigInt(number.exponent - exponent);
  return [widen(a), widen(b), exponent];
}

function sum(a: Decimal, b: Decimal): Decimal {
  const [one, other, exponent] = aligned(a, b);
  return { digits: one + other, exponent };
}

function format({ digits, exponent }: Decimal): string {
  const places = Math.max(-exponent, 0);
  const magnitude = (digits < 0n ? -digits : digits) * 10n ** BigInt(Math.max(exponent, 0));
  const text = magnitude.toString().padStart(places + 1, '0');
  const [whole, fraction] = [
    text.slice(0, text.length - places),
    text.slice(text.length - places).replace(/0+$/, ''),
  ];
  const plain = `${digits < 0n ? '-' : ''}${whole}${fraction && `.${fraction}`}`;
  if (!Number.isFinite(Number(plain))) throw new BadRequest('the scaled value is too large to be a number');
  return plain.length > 40 ? String(Number(plain)) : plain;
}
