import type { HalfClose } from '../channel/quirks.ts';
import { SilenceTimer, type Watchable } from '../channel/silence-timer.ts';

const QUIET_MS = 5000;

/** The end of a connection's input closes both directions on arhat, so it waits until the output has gone quiet. */
export class DeferredHalfClose implements HalfClose {
  /** arhat reports the ordinary close that follows as an error. */
  hasClosed = false;
  readonly #link: Watchable;
  #quiet: SilenceTimer | undefined;

  constructor(link: Watchable) {
    this.#link = link;
  }

  whenQuiet(endInput: () => void): void {
    this.#quiet = new SilenceTimer(this.#link, QUIET_MS, () => {
      this.hasClosed = true;
      endInput();
    });
  }

  noteOutput(): void {
    if (!this.hasClosed) this.#quiet?.refresh();
  }

  stop(): void {
    this.#quiet?.stop();
  }
}
