import { setTimeout as sleep } from 'node:timers/promises';
import type { Limits } from './limits.ts';

/** Calls the listener once, at once if need be. Returns the way to stop listening. */
export function onAbort(signal: AbortSignal, listener: () => void): () => void {
  if (signal.aborted) listener();
  else signal.addEventListener('abort', listener, { once: true });
  return () => signal.removeEventListener('abort', listener);
}

/** Stops waiting for `work`, with the signal's reason. The work itself goes on. */
export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const stopListening = onAbort(signal, () => reject(signal.reason));
    work.then(resolve, reject).finally(stopListening);
  });
}

/** Resolves early on abort. Unlike one timer, it can last for months. */
export async function pause(ms: number, signal: AbortSignal): Promise<void> {
  const longestTimerMs = 2 ** 31 - 1;
  for (let left = ms; left > 0 && !signal.aborted; left -= longestTimerMs) {
    await sleep(Math.min(left, longestTimerMs), undefined, { signal }).catch(() => {});
  }
}

export function retryDelay(attempt: number, limits: Limits): number {
  return Math.min(limits.firstRetryMs * 2 ** attempt, limits.longestRetryMs);
}
