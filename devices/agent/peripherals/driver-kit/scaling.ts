// value = raw * scale + offset, in exact decimals: floats would add noise, and lose digits of 64-bit counters.
import Big from 'big.js';
import { BadRequest, type Params } from './driver.ts';
import { choice, decimal, finiteDecimal, quoted } from './params.ts';

export interface Scaling {
  /** Whether values are the raw numbers. */
  isPlain: boolean;
  valueOf(raw: string): string;
  /** The nearest whole raw number. Without scaling, a fraction is refused. */
  wholeRawOf(value: string): bigint;
  rawOf(value: string): number;
}

export const SCALING_PARAMS = ['scale', 'offset'];

/** Its quotients are rounded to whole numbers, halves away from zero. */
const Whole = Object.assign(Big(), { DP: 0, RM: Big.roundHalfUp });

export function scalingFrom(params: Params): Scaling {
  const factor = decimal(params, 'scale', 1);
  if (factor === 0) throw new BadRequest('param scale must not be 0');
  const scale = new Big(factor);
  const offset = new Big(decimal(params, 'offset', 0));
  const isPlain = scale.eq(1) && offset.eq(0);
  const unshifted = (value: string): Big => parse(value).minus(offset);
  return {
    isPlain,
    valueOf: (raw) => format(parse(raw).times(scale).plus(offset)),
    wholeRawOf(value) {
      const number = unshifted(value);
      const raw = new Whole(number).div(scale);
      if (isPlain && !raw.eq(number)) throw new BadRequest(`${quoted(value)} is not a whole number`);
      return BigInt(raw.toFixed());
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

function parse(text: string): Big {
  const number = finiteDecimal(text.trim());
  if (!number) throw new BadRequest(`${quoted(text)} is not a number`);
  return number;
}

function format(number: Big): string {
  const plain = number.toFixed();
  if (!Number.isFinite(Number(plain))) throw new BadRequest('the scaled value is too large to be a number');
  return plain.length > 40 ? String(Number(plain)) : plain;
}
