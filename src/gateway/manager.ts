import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from '../telemetry/logger.ts';

const STAGE_DEADLINE_MS = 5000;

/** Something long-lived. `run` settles after the signal aborts, once all that it started has ended. */
export interface Runnable {
  run(signal: AbortSignal): Promise<void>;
}

/** Starts runnables in stages, and stops the stages in reverse, each under a deadline. */
export class Manager {
  /** Rejects when a runnable does. */
  readonly failed: Promise<never>;
  readonly #stages: { name: string; stop: () => unknown; extraMs: number }[] = [];
  readonly #log: Logger;
  #fail: (error: unknown) => void = () => {};

  constructor(log: Logger) {
    this.#log = log;
    this.failed = new Promise((_, reject) => (this.#fail = reject));
    this.failed.catch(() => {});
  }

  start(name: string, runnables: Runnable[]): void {
    this.reserve(name, runnables)();
  }

  /** Takes its place in the order of stopping now, and starts when the result is called. */
  reserve(name: string, runnables: Runnable[]): () => void {
    const stopping = new AbortController();
    // Each runnable listens.
    setMaxListeners(0, stopping.signal);
    let ended: Promise<unknown> | undefined;
    this.onStop(name, () => {
      stopping.abort();
      return ended;
    });
    return () => {
      ended = Promise.all(runnables.map((runnable) => runnable.run(stopping.signal).catch(this.#fail)));
    };
  }

  onStop(name: string, stop: () => unknown, extraMs = 0): void {
    this.#stages.push({ name, stop, extraMs });
  }

  async stop(): Promise<void> {
    for (const { name, stop, extraMs } of this.#stages.splice(0).reverse()) {
      const late = sleep(STAGE_DEADLINE_MS + extraMs, 'late', { ref: false });
      if ((await Promise.race([stop(), late])) === 'late')
        this.#log.warn({ stage: name }, 'did not stop in time');
    }
  }
}
