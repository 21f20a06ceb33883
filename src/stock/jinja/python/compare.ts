import { fail } from './errors.ts';
import { ITEM_STEPS, nested, spend, spendOnSearch } from './limits.ts';
import { DateTime } from './date-time.ts';
import { hasKey, lookUp } from './members.ts';
import { numberOf } from './numbers.ts';
import {
  entriesOf,
  expectText,
  isMapping,
  isNumeric,
  itemsOf,
  iterate,
  type Mapping,
  type Numeric,
  typeName,
  type Value,
} from './values.ts';

export type Comparison = (left: Value, right: Value) => boolean;

export const COMPARISONS = {
  '==': equals,
  '!=': (left, right) => !equals(left, right),
  '<': (left, right) => order(left, right) < 0,
  '<=': (left, right) => order(left, right) <= 0,
  '>': (left, right) => order(left, right) > 0,
  '>=': (left, right) => order(left, right) >= 0,
  in: (left, right) => contains(right, left),
  'not in': (left, right) => !contains(right, left),
} satisfies Record<string, Comparison>;

export function equals(left: Value, right: Value): boolean {
  spend(ITEM_STEPS);
  if (typeof left === 'string' && typeof right === 'string') spend(Math.min(left.length, right.length));
  if (isNumeric(left) && isNumeric(right)) return orderNumbers(left, right) === 0;
  if (isMapping(left) && isMapping(right)) return nested(() => haveSameEntries(left, right));
  if (left instanceof DateTime && right instanceof DateTime) return left.seconds === right.seconds;
  const lists = comparableItems(left, right);
  if (!lists) return left === right;
  const [ours, theirs] = lists;
  return ours.length === theirs.length && nested(() => ours.every((item, at) => equals(item, theirs[at])));
}

/** Negative if `left` comes first, and NaN if either is. */
export function order(left: Value, right: Value): number {
  spend(ITEM_STEPS);
  if (isNumeric(left) && isNumeric(right)) return orderNumbers(left, right);
  if (typeof left === 'string' && typeof right === 'string') {
    spend(left.length + right.length);
    // UTF-8 sorts by code point, and UTF-16 does not.
    return Buffer.compare(Buffer.from(left), Buffer.from(right));
  }
  if (left instanceof DateTime && right instanceof DateTime) return left.seconds - right.seconds;
  const [ours, theirs] =
    comparableItems(left, right) ?? fail(`cannot compare ${typeName(left)} with ${typeName(right)}`);
  const first = ours.findIndex((item, at) => at >= theirs.length || !equals(item, theirs[at]));
  if (first < 0 || first >= theirs.length) return ours.length - theirs.length;
  return nested(() => order(ours[first], theirs[first]));
}

export function contains(whole: Value, part: Value): boolean {
  if (isMapping(whole)) return hasKey(whole, part);
  if (typeof whole !== 'string') return iterate(whole).some((item) => equals(item, part));
  const text = expectText(part);
  spendOnSearch(whole, text);
  return whole.includes(text);
}

function orderNumbers(left: Numeric, right: Numeric): number {
  const ours = typeof left === 'bigint' ? left : numberOf(left);
  const theirs = typeof right === 'bigint' ? right : numberOf(right);
  if (ours < theirs) return -1;
  if (ours > theirs) return 1;
  return ours <= theirs ? 0 : NaN;
}

function comparableItems(left: Value, right: Value): [Value[], Value[]] | undefined {
  const ours = itemsOf(left);
  const theirs = itemsOf(right);
  return ours && theirs && Array.isArray(left) === Array.isArray(right) ? [ours, theirs] : undefined;
}

function haveSameEntries(left: Mapping, right: Mapping): boolean {
  const entries = entriesOf(left);
  if (entries.length !== entriesOf(right).length) return false;
  return entries.every(([key, value]) => hasKey(right, key) && equals(value, lookUp(right, key)));
}
