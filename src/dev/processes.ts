import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Child, type ChildOptions, describeExit, startChild } from './child.ts';

const READY_TIMEOUT_MS = 120_000;
const POLL_INTERVAL_MS = 120;

/** The processes of one control plane. None of them may exit unasked. */
export class Processes {
  /** Resolves when the first one does. */
  readonly failed: Promise<Error>;
  readonly #logs: string;
  readonly #running = new Map<string, Child>();
  readonly #askedToStop = new WeakSet<Child>();
  readonly #everStarted = new Set<string>();
  readonly #ended = new AbortController();
  #fail: (error: Error) => void = () => {};

  constructor(logs: string) {
    this.#logs = logs;
    this.failed = new Promise((resolve) => (this.#fail = resolve));
  }

  /** Does nothing if a part of that name is running. */
  start(options: Omit<ChildOptions, 'logFile'>): void {
    this.#ended.signal.throwIfAborted();
    const { name } = options;
    if (this.#running.has(name)) return;
    const logFile = join(this.#logs, `${name}.log`);
    if (!this.#everStarted.has(name)) rmSync(logFile, { force: true });
    this.#everStarted.add(name);

    const child = startChild({ ...options, logFile });
    this.#running.set(name, child);
    void child.exited.then((exit) => {
      this.#running.delete(name);
      if (this.#askedToStop.has(child)) return;
      const error = new Error(`${name} ${describeExit(exit)}. The end of ${logFile}:\n${child.logTail()}`);
      this.#ended.abort(error);
      this.#fail(error);
    });
  }

  /** Repeats the check until it stops throwing. Gives up as soon as a part fails or all are stopped. */
  async waitFor(description: string, check: () => Promise<unknown>, signal?: AbortSignal): Promise<void> {
    const deadline = Date.now() + READY_TIMEOUT_MS;
    for (;;) {
      signal?.throwIfAborted();
      this.#ended.signal.throwIfAborted();
      try {
        await check();
        return;
      } catch (cause) {
        if (Date.now() > deadline) {
          throw new Error(`Gave up waiting for ${description}; see the logs in ${this.#logs}.`, { cause });
        }
      }
      await sleep(POLL_INTERVAL_MS);
    }
  }

  /** No grace: the data is disposable, and an API server would wait a minute for its open watches. */
  async stop(name: string): Promise<void> {
    const child = this.#running.get(name);
    if (!child) return;
    this.#askedToStop.add(child);
    await child.stop(0);
  }

  /** Stops the named parts in that order, and lets no part start again. */
  async close(order: string[]): Promise<void> {
    this.#ended.abort(new Error('The control plane was stopped.'));
    for (const child of this.#running.values()) this.#askedToStop.add(child);
    for (const name of order) await this.stop(name);
  }
}
