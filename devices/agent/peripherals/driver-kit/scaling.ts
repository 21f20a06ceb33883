// value = raw * scale + offset, in exact decimals: floats would add noise, and lose digits of 64-bit counters.
import {
  addDecimals,
  aligned,
  formatDecimal,
  multiplyDecimals,
  negate,
  type Decimal,
} from '../../../../src/formats/decimal.ts';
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

export function scalingFrom(params: Params): Scaling {
  const [factor, shift] = [decimal(params, 'scale', 1), decimal(params, 'offset', 0)];
  if (factor === 0) throw new BadRequest('param scale must not be 0');
  const [scale, offset] = [parse(String(factor)), parse(String(shift))];
  const isPlain = factor === 1 && shift === 0;
  const unshifted = (value: string): Decimal => addDecimals(parse(value), negate(offset));
  return {
    isPlain,
    valueOf: (raw) => format(addDecimals(multiplyDecimals(parse(raw), scale), offset)),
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
  const number = finiteDecimal(text.trim());
  if (!number) throw new BadRequest(`${quoted(text)} is not a number`);
  return number;
}

function format(number: Decimal): string {
  const plain = formatDecimal(number);
  if (!Number.isFinite(Number(plain))) throw new BadRequest('the scaled value is too large to be a number');
  return plain.length > 40 ? String(Number(plain)) : plain;
}
