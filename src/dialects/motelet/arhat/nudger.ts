import { setTimeout as sleep } from 'node:timers/promises';
import type { InputRepeater } from '../channel/quirks.ts';

const NUDGE_MS = { first: 100, max: 60_000 };

/** arhat can strand a chunk, or lose the end of input, until more input shakes it loose. */
export class Nudger implements InputRepeater {
  readonly #stopping = new AbortController();
  #nudge: NodeJS.Timeout | undefined;

  /** A burst stalls arhat's reordering, so it gets one chunk at a time, and the last once more. */
  async chunk(send: (when?: 'acknowledged') => Promise<void> | undefined): Promise<void> {
    clearTimeout(this.#nudge);
    await send('acknowledged');
    if (!this.#stopping.signal.aborted) this.#nudge = setTimeout(() => void send(), 5 * NUDGE_MS.first);
  }

  async end(send: () => Promise<boolean>): Promise<void> {
    const { signal } = this.#stopping;
    for (let pause = NUDGE_MS.first; !signal.aborted && (await send()); pause *= 1.5)
      await sleep(Math.min(pause, NUDGE_MS.max), undefined, { signal, ref: false }).catch(() => {});
  }

  stop(): void {
    clearTimeout(this.#nudge);
    this.#stopping.abort();
  }
}
