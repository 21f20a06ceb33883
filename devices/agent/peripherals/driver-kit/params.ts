// Params come from the cluster as strings. Each reader throws a BadRequest that names the param.
import type Big from 'big.js';
import { parseDecimal } from '../../../../src/formats/decimal.ts';
import { BadRequest, type Params } from './driver.ts';

/** Wide enough for any float that a peripheral holds. */
const BOUNDS = { length: 400, exponent: 999 };
const BOOLEANS = new Map([
  ...['true', '1', 'on'].map((word) => [word, true] as const),
  ...['false', '0', 'off'].map((word) => [word, false] as const),
]);

/** Short and on one line, whatever a peripheral sent. */
export function quoted(text: string): string {
  return JSON.stringify(text.length > 80 ? `${text.slice(0, 80)}...` : text);
}

export function refuseUnknown(params: Params, known: readonly string[]): void {
  const unknown = Object.keys(params).find((name) => !known.includes(name));
  if (unknown === undefined) return;
  const advice = known.length > 0 ? `the params here are ${known.join(', ')}` : 'there are no params here';
  throw new BadRequest(`unknown param ${quoted(unknown)}; ${advice}`);
}

/** The first choice is the default. */
export function choice<const T extends string>(params: Params, name: string, choices: readonly T[]): T {
  const text = params[name] ?? choices[0] ?? '';
  const chosen = choices.find((one) => one === text);
  if (chosen !== undefined) return chosen;
  throw new BadRequest(`param ${name} must be one of ${choices.join(', ')}, not ${quoted(text)}`);
}

export function integer(
  params: Params,
  name: string,
  [min, max]: [number, number],
  fallback?: number,
): number {
  const text = params[name] ?? fallback?.toString();
  if (text === undefined) throw new BadRequest(`param ${name} is required`);
  if (/^(\d+|0x[\da-f]+)$/i.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
  throw new BadRequest(`param ${name} must be a whole number from ${min} to ${max}, not ${quoted(text)}`);
}

export function decimal(params: Params, name: string, fallback: number): number {
  const text = params[name];
  if (text === undefined) return fallback;
  if (finiteDecimal(text)) return Number(text);
  throw new BadRequest(`param ${name} must be a number, not ${quoted(text)}`);
}

export function finiteDecimal(text: string): Big | undefined {
  return Number.isFinite(Number(text)) ? parseDecimal(text, BOUNDS) : undefined;
}

export function booleanOf(text: string): boolean {
  const value = BOOLEANS.get(text.trim().toLowerCase());
  if (value === undefined) throw new BadRequest(`${quoted(text)} is neither true nor false`);
  return value;
}
