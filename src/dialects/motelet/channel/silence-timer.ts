import type { Mark, Progress } from './progress.ts';

export interface Watchable {
  readonly progress: Progress;
  /** Resolves once the device has answered a question that was asked at most `withinMs` ago, behind all else. */
  drained?(withinMs: number): Promise<void>;
}

/**
 * A deadline that does not run while bytes are moving. A busy link must not put it off for ever, so the device
 * is then asked a question. Once that is answered nothing is left ahead of what we wait for, and the time runs.
 */
export class SilenceTimer {
  readonly #link: Watchable;
  readonly #ms: number;
  readonly #onSilence: () => void;
  #timer: NodeJS.Timeout | undefined;
  #wait = { hasDrained: false };
  #isStopped = false;

  constructor(link: Watchable, ms: number, onSilence: () => void) {
    this.#link = link;
    this.#ms = ms;
    this.#onSilence = onSilence;
    this.#restart();
  }

  /** Starts anew, also after it has fired. */
  refresh(): void {
    this.#wait = { hasDrained: false };
    this.#restart();
  }

  stop(): void {
    this.#isStopped = true;
    clearTimeout(this.#timer);
  }

  #check(since: Mark): void {
    const wait = this.#wait;
    if (wait.hasDrained || !this.#link.progress.hasMovedSince(since)) return this.#onSilence();
    this.#restart();
    void this.#link.drained?.(this.#ms).then(() => {
      if (wait !== this.#wait || wait.hasDrained) return;
      wait.hasDrained = true;
      this.#restart();
    });
  }

  #restart(): void {
    if (this.#isStopped) return;
    const since = this.#link.progress.mark();
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#check(since), this.#ms);
  }
}
