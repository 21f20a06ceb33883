/** Runs work one piece at a time for each key, in the order that it was asked for. A failure holds nothing up. */
export class Turns {
  readonly #last = new Map<string, Promise<unknown>>();

  take<T>(work: () => Promise<T>, key = ''): Promise<T> {
    const result = (this.#last.get(key) ?? Promise.resolve()).then(work);
    const over: Promise<unknown> = result
      .catch(() => {})
      .then(() => this.#last.get(key) === over && this.#last.delete(key));
    this.#last.set(key, over);
    return result;
  }
}

/** Stops waiting for `work`, with the signal's reason. The work itself goes on. */
export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason);
    signal.addEventListener('abort', abort);
    if (signal.aborted) abort();
    work.then(resolve, reject).finally(() => signal.removeEventListener('abort', abort));
  });
}
