export class TimedOut extends Error {}

/** A driver gives up a little before the agent does, because it can say more about why. */
export function driverTimeoutFor(timeoutMs: number): number {
  return Math.ceil(timeoutMs * 0.9);
}

interface Limits {
  /** Aborted, with an Error, when the connection ends. */
  ended: AbortSignal;
  ms?: number;
  /** Who is waited for. */
  remote?: string;
}

/** Starts the work unless the connection has ended, and waits for it within the limits. */
export function within<T>({ ended, ms, remote }: Limits, work: () => Promise<T>): Promise<T> {
  let timer: ReturnType<typeof setTimeout> | undefined;
  let onEnd = (): void => {};
  return new Promise<T>((resolve, reject) => {
    ended.throwIfAborted();
    onEnd = () => reject(ended.reason);
    ended.addEventListener('abort', onEnd);
    if (ms !== undefined)
      timer = setTimeout(() => reject(new TimedOut(`no answer from ${remote} in ${ms} ms`)), ms);
    work().then(resolve, reject);
  }).finally(() => {
    clearTimeout(timer);
    ended.removeEventListener('abort', onEnd);
  });
}
