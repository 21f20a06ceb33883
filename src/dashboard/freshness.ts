import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import type { KubeClient } from '../kube/client.ts';
import { latestVersion, type Selection } from '../kube/list-watch.ts';
import { explain } from '../kube/explain-error.ts';

const PAUSE_MS = 3000;
const OVERDUE_MS = 15_000;

/** A quiet watch looks like a dead one, so this asks the API server for one object's name now and then. */
export class Freshness {
  readonly #client: KubeClient;
  readonly #selection: Selection;
  readonly #catchUp: () => Promise<unknown>;
  #failure: string | undefined;
  /** By the wall clock, which goes on while a laptop sleeps. */
  #confirmedAt = Date.now();

  constructor(client: KubeClient, selection: Selection, catchUp: () => Promise<unknown>) {
    this.#client = client;
    this.#selection = selection;
    this.#catchUp = catchUp;
  }

  get trouble(): string | undefined {
    const isOverdue = Date.now() - this.#confirmedAt > OVERDUE_MS;
    return this.#failure ?? (isOverdue ? `waiting for the API server at ${this.#client.server}` : undefined);
  }

  async run(signal: AbortSignal): Promise<void> {
    // A request that hangs must not hold up Ctrl-C.
    await Promise.race([this.#keepChecking(signal), once(signal, 'abort')]);
  }

  async #keepChecking(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      await this.#check();
      await sleep(PAUSE_MS, undefined, { signal }).catch(() => {});
    }
  }

  async #check(): Promise<void> {
    try {
      await latestVersion(this.#client, this.#selection);
      // The API server is back before the watches are.
      if (this.trouble) await this.#catchUp();
      this.#failure = undefined;
      this.#confirmedAt = Date.now();
    } catch (error) {
      this.#failure = explain(error, this.#client).message;
    }
  }
}
