import { isDecimal, parseDecimal } from '../formats/decimal.ts';
import { sampleLine, typeLine } from '../formats/prometheus-text.ts';

export const MAX_VALUE_LENGTH = 1024;
/** Of the text that says why a peripheral is Errored. */
export const MAX_MESSAGE_LENGTH = 512;

/** Why a value cannot be reported, if so. Cutting it would make it another value. */
export function valueProblem({ length }: string): string | undefined {
  return length > MAX_VALUE_LENGTH
    ? `the value has ${length} characters, over the limit of ${MAX_VALUE_LENGTH}`
    : undefined;
}

const TRUTHS: Record<string, number> = { true: 1, false: 0 };

/** Undefined for a value that is neither a number nor a truth. */
export function numberIn(value: string | undefined = ''): number | undefined {
  if (Object.hasOwn(TRUTHS, value)) return TRUTHS[value];
  return isDecimal(value) ? Number(value) : undefined;
}

/** Whether two values count as one: the same text, or numbers no further apart than the dead band. */
export function isAlike(one: string | undefined, other: string | undefined, deadBand = 0): boolean {
  if (one === other) return true;
  const a = numberIn(one);
  const b = numberIn(other);
  if (a === undefined || b === undefined || !(Math.abs(a - b) <= deadBand)) return false;
  // Two large integers may be one double.
  const isLarge = deadBand === 0 && Math.abs(a) > Number.MAX_SAFE_INTEGER;
  return !isLarge || (parseDecimal(one ?? '')?.eq(parseDecimal(other ?? '') ?? 0) ?? true);
}

/** Whether a value is news. Without a dead band any other text is: a version 1.10 is not 1.1. */
export function hasMoved(value: string | undefined, earlier: string | undefined, deadBand = 0): boolean {
  return deadBand > 0 ? !isAlike(value, earlier, deadBand) : value !== earlier;
}

export interface Reading {
  peripheral: string;
  name: string;
  value: string;
  /** A metric has one, and a series of its own. Properties share a series. */
  type?: 'untyped' | 'counter' | 'gauge';
}

/** The readings that are numbers, in the Prometheus text format. */
export function readingsText(readings: Reading[]): string {
  const families = new Map<string, string>();
  for (const { peripheral, name, value: text, type } of readings) {
    const value = numberIn(text);
    if (value === undefined) continue;
    const family = `motelet_peripheral_${type ? name.replace(/\W/g, '_') : 'property'}`;
    const labels = Object.entries(type ? { peripheral } : { peripheral, property: name });
    const earlier = families.get(family) ?? typeLine(family, type ?? 'gauge');
    families.set(family, earlier + sampleLine(family, { labels, value }));
  }
  return [...families.values()].join('');
}
