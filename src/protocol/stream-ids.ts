import { randomInt } from 'node:crypto';

const IDS_PER_MILLISECOND = 2048;

/**
 * Ids that no earlier run has used, because a device runs a repeated id twice and mixes the outputs.
 * They follow the clock, so nothing is stored; the random part covers a clock that was set back.
 * They stay below 2^53 until the year 2109.
 */
export function streamIds(now: () => number = Date.now): () => number {
  let last = 0;
  return () => {
    last = Math.max(last + 1, now() * IDS_PER_MILLISECOND + randomInt(IDS_PER_MILLISECOND / 2));
    return last;
  };
}
