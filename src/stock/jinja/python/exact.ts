// Python rounds the exact value of a float, and halves to even. JavaScript's toFixed, / and ** do not always agree.
import { spend } from './limits.ts';

export type Ratio = [numerator: bigint, denominator: bigint];

export function magnitudeOf(value: bigint): bigint {
  return value < 0n ? -value : value;
}

export function bitLength(value: bigint): number {
  const bits = magnitudeOf(value).toString(2).length;
  spend(bits / 8);
  return bits;
}

export function isNegative(value: number): boolean {
  return value < 0 || Object.is(value, -0);
}

/** Of a finite number. */
export function ratioOf(value: number): Ratio {
  let scaled = value;
  let shift = 0;
  for (; !Number.isInteger(scaled); shift++) scaled *= 2;
  spend(shift);
  return [BigInt(scaled), 1n << BigInt(shift)];
}

export function nearestFloat([numerator, denominator]: Ratio): number {
  const shift = 66 - bitLength(numerator) + bitLength(denominator);
  const top = magnitudeOf(numerator) << BigInt(Math.max(shift, 0));
  const bottom = magnitudeOf(denominator) << BigInt(Math.max(-shift, 0));
  // The last bit stands for the remainder, which decides a tie.
  const quotient = (top / bottom) | (top % bottom === 0n ? 0n : 1n);
  const half = Math.trunc(shift / 2);
  const magnitude = Number(quotient) * 2 ** -half * 2 ** (half - shift);
  return numerator < 0n === denominator < 0n ? magnitude : -magnitude;
}

/** The digits of a finite number's magnitude, rounded to so many decimal places and without the point. */
export function digitsOf(value: number, places: number): string {
  spend(Math.abs(places) * 10);
  const [numerator, denominator] = ratioOf(Math.abs(value));
  const top = numerator * 10n ** BigInt(Math.max(places, 0));
  const bottom = denominator * 10n ** BigInt(Math.max(-places, 0));
  const quotient = top / bottom;
  const excess = (top % bottom) * 2n - bottom;
  return String(excess > 0n || (excess === 0n && quotient % 2n === 1n) ? quotient + 1n : quotient);
}

export function roundTo(value: number, places: number): number {
  if (!Number.isFinite(value)) return value;
  return Number(`${isNegative(value) ? '-' : ''}${digitsOf(value, places)}e${-places}`);
}
