/** Runs work one piece at a time for each key, in the order that it was asked for. A failure holds nothing up. */
export class KeyedMutex {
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
