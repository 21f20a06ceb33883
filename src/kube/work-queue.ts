import { once } from 'node:events';
import { messageOf, type Logger } from '../telemetry/logger.ts';
import { CONFLICT, hasStatus } from './errors.ts';

const MAX_BACKOFF_MS = 5000;
const LOG_INTERVAL_MS = 5000;

/** Doubles from 20 ms, with jitter so that those who failed together do not retry together. */
export function backoffMs(failures: number, maxMs: number): number {
  return Math.min(maxMs, 10 * 2 ** failures) * (0.5 + Math.random() / 2);
}

/** Thrown for a key that cannot run yet. It shows as failing, but its back-off does not grow. */
export class Postponed extends Error {
  readonly delayMs: number;

  constructor(message: string, delayMs: number) {
    super(message);
    this.delayMs = delayMs;
  }
}

export interface WorkQueueOptions {
  name: string;
  concurrency: number;
  log: Logger;
  maxBackoffMs?: number;
  /** Reads the current state for the key and closes the gap. If it throws, it is run again later. */
  reconcile: (key: string) => Promise<void>;
}

export type QueueStats = Record<'depth' | 'oldestSeconds' | 'failing' | 'runs', number>;

/** For the process's metrics. */
export const runningQueues = new Set<WorkQueue>();

/** Duplicates merge, a key never runs twice at once, and a key added while it runs runs again. */
export class WorkQueue {
  readonly #options: WorkQueueOptions;
  /** With the time since which each is due. */
  readonly #due = new Map<string, number>();
  readonly #running = new Map<string, { again: boolean; done: Promise<void> }>();
  readonly #delayed = new Map<string, { at: number; timer: NodeJS.Timeout }>();
  readonly #failures = new Map<string, number>();
  #state: 'new' | 'running' | 'stopped' = 'new';
  #quietUntil = 0;
  #runs = 0;

  constructor(options: WorkQueueOptions) {
    this.#options = options;
  }

  get name(): string {
    return this.#options.name;
  }

  get stats(): QueueStats {
    const [oldest] = this.#due.values();
    const oldestSeconds = oldest === undefined ? 0 : (performance.now() - oldest) / 1000;
    return { depth: this.#due.size, oldestSeconds, failing: this.#failures.size, runs: this.#runs };
  }

  add(key: string): void {
    const running = this.#running.get(key);
    if (running) {
      running.again = true;
    } else if (!this.#due.has(key)) {
      this.#due.set(key, performance.now());
      // Later, so that the caller has finished changing the state that the reconciler reads.
      queueMicrotask(() => this.#dispatch());
    }
  }

  /** Of two delays for a key, the earlier holds. A run before then cancels it, and may set it again. */
  addAfter(key: string, delayMs: number): void {
    const at = performance.now() + delayMs;
    const earlier = this.#delayed.get(key);
    if (this.#state === 'stopped' || (earlier && earlier.at <= at)) return;
    clearTimeout(earlier?.timer);
    this.#delayed.set(key, { at, timer: setTimeout(() => this.add(key), Math.min(delayMs, 2 ** 31 - 1)) });
  }

  /** Resolves when nothing is due or running. Keys that wait out a delay do not count. */
  async idle(): Promise<void> {
    while (this.#state === 'running' && this.#due.size + this.#running.size > 0) {
      this.#dispatch();
      await Promise.all([...this.#running.values()].map(({ done }) => done));
    }
  }

  /** Keys may be added before this; none runs until then. Settles when those that began have ended. */
  async run(signal: AbortSignal): Promise<void> {
    this.#state = 'running';
    runningQueues.add(this);
    if (!signal.aborted) {
      this.#dispatch();
      await once(signal, 'abort');
    }
    this.#state = 'stopped';
    runningQueues.delete(this);
    for (const { timer } of this.#delayed.values()) clearTimeout(timer);
    await Promise.all([...this.#running.values()].map(({ done }) => done));
  }

  #dispatch(): void {
    for (const key of this.#due.keys()) {
      if (this.#state !== 'running' || this.#running.size >= this.#options.concurrency) return;
      this.#due.delete(key);
      this.#runs++;
      clearTimeout(this.#delayed.get(key)?.timer);
      this.#delayed.delete(key);
      const run = { again: false, done: Promise.resolve() };
      this.#running.set(key, run);
      run.done = this.#reconcile(key).then(() => {
        this.#running.delete(key);
        if (run.again) this.#due.set(key, performance.now());
        this.#dispatch();
      });
    }
  }

  async #reconcile(key: string): Promise<void> {
    try {
      await this.#options.reconcile(key);
      this.#failures.delete(key);
    } catch (error) {
      const isPostponed = error instanceof Postponed;
      const failures = (this.#failures.get(key) ?? 0) + (isPostponed ? 0 : 1);
      this.#failures.set(key, failures);
      const { maxBackoffMs = MAX_BACKOFF_MS } = this.#options;
      this.addAfter(key, isPostponed ? error.delayMs : backoffMs(failures, maxBackoffMs));
      // A conflict only says that the watch is a step behind.
      if (!hasStatus(error, CONFLICT) || failures > 5) this.#report(key, error);
    }
  }

  #report(key: string, error: unknown): void {
    if (this.#state !== 'running' || performance.now() < this.#quietUntil) return;
    this.#quietUntil = performance.now() + LOG_INTERVAL_MS;
    const fields = { queue: this.#options.name, key, failing: this.#failures.size, error: messageOf(error) };
    this.#options.log.warn(fields, 'reconcile failed; retrying');
  }
}
