import { setTimeout as sleep } from 'node:timers/promises';
import { MAX_TIMER_MS } from '../protocol/vocabulary.ts';
import type { Limits } from './limits.ts';

/** Calls the listener once, at once if need be. Returns the way to stop listening. */
export function onAbort(signal: AbortSignal, listener: () => void): () => void {
  if (signal.aborted) listener();
  else signal.addEventListener('abort', listener, { once: true });
  return () => signal.removeEventListener('abort', listener);
}

/** Resolves early on abort. Unlike one timer, it can last for months. */
export async function pause(ms: number, signal: AbortSignal): Promise<void> {
  for (let left = ms; left > 0 && !signal.aborted; left -= MAX_TIMER_MS) {
    await sleep(Math.min(left, MAX_TIMER_MS), undefined, { signal }).catch(() => {});
  }
}

export function retryDelay(attempt: number, limits: Limits): number {
  return Math.min(limits.firstRetryMs * 2 ** attempt, limits.maxRetryMs);
}
