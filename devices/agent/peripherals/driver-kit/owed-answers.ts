import { setTimeout as sleep } from 'node:timers/promises';

const MAX_OWED = 64;
const LOOK_MS = 20;

/**
 * The requests that a peripheral has yet to answer, on a wire where an answer does not say which request it is for.
 * A peripheral answers in order, and may miss any request. So an answer goes to the oldest request that it fits.
 */
export class OwedAnswers<Request> {
  #owed: Request[] = [];
  /** When it last answered, unless it has been asked since. */
  #heardAt: number | undefined;

  get requests(): readonly Request[] {
    return this.#owed;
  }

  /** Whether it has answered since it was last asked. */
  get isAnswering(): boolean {
    return this.#heardAt !== undefined;
  }

  add(request: Request): void {
    this.#owed = [...this.#owed, request].slice(-MAX_OWED);
    this.#heardAt = undefined;
  }

  /** Gives the request that an answer is for. Those before it will get none. */
  settle(fits: (request: Request) => boolean): Request | undefined {
    const at = this.#owed.findIndex(fits);
    if (at < 0) return undefined;
    this.#heardAt = performance.now();
    return this.#owed.splice(0, at + 1).at(-1);
  }

  /** If it is answering, waits for the rest. What it does not answer within `quietMs` of its last answer, it has missed. */
  async drain(quietMs: number, signal: AbortSignal): Promise<void> {
    while (this.#owed.length > 0 && this.#heardAt !== undefined) {
      signal.throwIfAborted();
      if (performance.now() >= this.#heardAt + quietMs) this.#owed = [];
      else await sleep(LOOK_MS);
    }
  }
}
