import { createHash } from 'node:crypto';

/** The same bytes for the same seed, in which nothing repeats. */
export function seededBytes(length: number, seed = '') {
  return createHash('shake128', { outputLength: length }).update(seed).digest();
}
