import { MAX_DISCOVERED } from '../protocol/vocabulary.ts';
import { MAX_OPERATIONS, MAX_PROPERTIES } from '../resources/peripheral.ts';
import { LimitError } from './errors.ts';

/** For one login, or for one site's broker. */
export const STOCK_LIMITS = {
  things: MAX_DISCOVERED,
  propertiesOfThing: MAX_PROPERTIES,
  operationsOfThing: MAX_OPERATIONS,
  /** Of all things together. */
  properties: 16_384,
  idLength: 256,
  /** Of all descriptions, as the device sent them. */
  memoBytes: 16 * 1024 * 1024,
  /** The latest messages that no dialect has taken. */
  unclaimed: { topics: 256, bytes: 256 * 1024 },
  /** Kept for one thing, and for the device itself. */
  problems: 16,
};

export function requireWithin(count: number, limit: number, what: string): void {
  if (count > limit) throw new LimitError(`it is over the limit of ${limit} ${what}`);
}
