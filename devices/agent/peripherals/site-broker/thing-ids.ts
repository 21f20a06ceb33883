import { byName, hashedName, slugOf } from '../../../../src/stock/names.ts';
import { keyOf, type ThingAddress } from './thing-address.ts';

/**
 * The last part of each thing's Peripheral's name, which is its slug where it can be. `holders` has the key of the thing
 * that each id is taken by. So a thing keeps its id when a namesake turns up, on this broker or on another, and no
 * desired value passes from one to the other.
 */
export function thingIds<T extends ThingAddress>(
  things: T[],
  holders: ReadonlyMap<string, string>,
): Map<string, T> {
  const named = [...byName(things, ({ id }) => id, keyOf)];
  return new Map(
    named.map(([fresh, thing]) => {
      const key = keyOf(thing);
      const slug = slugOf(thing.id);
      const hashed = hashedName(key, slug);
      const held = [hashed, slug].find((id) => holders.get(id) === key);
      return [held ?? (holders.has(fresh) ? hashed : fresh), thing];
    }),
  );
}
