// Python's values. Plain JavaScript stands for them wherever it can, so what JSON.parse gives needs no conversion.
import { fail } from './errors.ts';
import { ITEM_STEPS, spend, TEMPLATE_LIMITS } from './limits.ts';
import { DateTime } from './date-time.ts';

/** `undefined` is Jinja's Undefined. A safe integer or a bigint is an int, and any other number is a float. */
export type Value = undefined | null | Numeric | string | Value[] | Tuple | Mapping | DateTime;
export type Numeric = Integer | WholeFloat;
export type Integer = boolean | number | bigint;
export type Mapping = Dict | { [key: string]: Value };
export type Entry = [key: Value, value: Value];

/** A float such as 21.0, which as a number would pass for an int. */
export class WholeFloat {
  readonly value: number;

  constructor(value: number) {
    this.value = value;
  }
}

export class Tuple {
  readonly items: Value[];

  constructor(items: Value[]) {
    this.items = items;
  }
}

/** Unlike an object, it has keys of any simple type and keeps their order. */
export class Dict {
  readonly entries = new Map<unknown, Entry>();

  set(key: Value, value: Value): this {
    const hash = hashOf(key);
    const entry = this.entries.get(hash);
    if (entry) entry[1] = value;
    else this.entries.set(hash, [key, value]);
    return this;
  }
}

/** 1, 1.0 and True are one key. */
export function hashOf(key: Value): unknown {
  if (isNumeric(key))
    return typeof key === 'bigint' ? key : Number(key instanceof WholeFloat ? key.value : key);
  return isHashable(key) ? key : fail(`${typeName(key)} is not supported as a key`);
}

export function isHashable(key: Value): boolean {
  return typeof key !== 'object' || key === null || key instanceof WholeFloat;
}

export function float(value: number): number | WholeFloat {
  return Number.isSafeInteger(value) ? new WholeFloat(value) : value;
}

const INTEGER_BOUND = 1n << BigInt(TEMPLATE_LIMITS.integerBits);

export function integer(value: bigint): number | bigint {
  const small = Number(value);
  if (Number.isSafeInteger(small)) return small;
  return -INTEGER_BOUND < value && value < INTEGER_BOUND ? value : failAsTooLarge();
}

export function failAsTooLarge(): never {
  fail(`an integer has more than ${TEMPLATE_LIMITS.integerBits} bits`);
}

/** As in Python, a boolean is one. */
export function isInteger(value: Value): boolean {
  return Number.isSafeInteger(value) || typeof value === 'bigint' || typeof value === 'boolean';
}

export function isNumeric(value: Value): value is Numeric {
  return typeof value === 'number' || value instanceof WholeFloat || isInteger(value);
}

export function isMapping(value: Value): value is Mapping {
  if (typeof value !== 'object' || value === null || Array.isArray(value)) return false;
  return !(value instanceof WholeFloat || value instanceof Tuple || value instanceof DateTime);
}

/** Those of a list or a tuple. */
export function itemsOf(value: Value): Value[] | undefined {
  if (Array.isArray(value)) return value;
  return value instanceof Tuple ? value.items : undefined;
}

export function entriesOf(mapping: Mapping): Entry[] {
  const entries = mapping instanceof Dict ? [...mapping.entries.values()] : Object.entries(mapping);
  spend(entries.length * ITEM_STEPS);
  return entries;
}

/** What a loop over the value would see. The caller must not change it. */
export function iterate(value: Value): Value[] {
  if (value === undefined) return [];
  if (isMapping(value)) return entriesOf(value).map(([key]) => key);
  if (typeof value === 'string') return charactersOf(value);
  const items = itemsOf(value) ?? fail(`${typeName(value)} has no items`);
  spend(items.length * ITEM_STEPS);
  return items;
}

/** Python counts code points. */
export function charactersOf(text: string): string[] {
  spend(text.length);
  return Array.from(text);
}

export function isTruthy(value: Value): boolean {
  if (typeof value === 'number') return value !== 0;
  if (value instanceof WholeFloat) return value.value !== 0;
  if (isMapping(value)) return entriesOf(value).length > 0;
  return Boolean(itemsOf(value)?.length ?? value);
}

export function typeName(value: Value): string {
  if (value === undefined) return 'an undefined value';
  if (value === null) return 'None';
  if (typeof value === 'boolean') return 'a boolean';
  if (typeof value === 'string') return 'a string';
  if (isNumeric(value)) return isInteger(value) ? 'an integer' : 'a float';
  if (value instanceof DateTime) return 'a time';
  if (value instanceof Tuple) return 'a tuple';
  return Array.isArray(value) ? 'a list' : 'a dictionary';
}

export function expectText(value: Value): string {
  return typeof value === 'string' ? value : fail(`expected a string, not ${typeName(value)}`);
}

export function expectInteger(value: Value): number {
  return isInteger(value) ? Number(value) : fail(`expected an integer, not ${typeName(value)}`);
}
