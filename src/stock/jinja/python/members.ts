// The only way into a value. It reads own data and never a property of JavaScript's, so nothing leads to code.
import { fail, quoted } from './errors.ts';
import { DateTime } from './date-time.ts';
import { str } from './print.ts';
import {
  charactersOf,
  Dict,
  expectInteger,
  hashOf,
  isHashable,
  isInteger,
  isMapping,
  itemsOf,
  iterate,
  type Mapping,
  Tuple,
  typeName,
  type Value,
} from './values.ts';

/** Both `owner.key` and `owner[key]`. */
export function member(owner: Value, key: Value): Value {
  if (isMapping(owner)) return lookUp(owner, key);
  if (owner === undefined) fail(`an undefined value has no ${quoted(str(key))}`);
  if (owner instanceof DateTime) return typeof key === 'string' ? owner.field(key) : undefined;
  if (!isInteger(key)) return undefined;
  return (typeof owner === 'string' ? charactersOf(owner) : itemsOf(owner))?.at(Number(key));
}

export function lookUp(mapping: Mapping, key: Value): Value {
  if (mapping instanceof Dict) return isHashable(key) ? mapping.entries.get(hashOf(key))?.[1] : undefined;
  return typeof key === 'string' && Object.hasOwn(mapping, key) ? mapping[key] : undefined;
}

export function hasKey(mapping: Mapping, key: Value): boolean {
  if (key instanceof Tuple) return false;
  const hash = hashOf(key);
  if (mapping instanceof Dict) return mapping.entries.has(hash);
  return typeof key === 'string' && Object.hasOwn(mapping, key);
}

/** A bound that is left out is None. */
export function slice(owner: Value, [start, stop, step]: Value[]): Value {
  if (typeof owner !== 'string' && !itemsOf(owner)) fail(`cannot slice ${typeName(owner)}`);
  const items = iterate(owner);
  const stride = step === null ? 1 : expectInteger(step);
  if (stride === 0) fail('the step of a slice is zero');
  const lowest = stride > 0 ? 0 : -1;
  const highest = items.length + lowest;
  const position = (bound: Value, otherwise: number): number => {
    if (bound === null) return otherwise;
    const index = expectInteger(bound);
    return Math.min(Math.max(index < 0 ? index + items.length : index, lowest), highest);
  };
  const first = position(start, stride > 0 ? lowest : highest);
  const end = position(stop, stride > 0 ? highest : lowest);
  const picked: Value[] = [];
  for (let at = first; stride > 0 ? at < end : at > end; at += stride) picked.push(items[at]);
  if (typeof owner === 'string') return picked.map(str).join('');
  return owner instanceof Tuple ? new Tuple(picked) : picked;
}
