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
  readonly #timer: NodeJS.Timeout;
  #mark: Mark;
  #wait = { hasDrained: false };
  #isStopped = false;

  constructor(link: Watchable, ms: number, onSilence: () => void) {
    this.#link = link;
    this.#mark = link.progress.mark();
    this.#timer = setTimeout(() => (this.#isSilent() ? onSilence() : this.#extend(ms)), ms);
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

  #isSilent(): boolean {
    return this.#wait.hasDrained || !this.#link.progress.hasMovedSince(this.#mark);
  }

  #extend(ms: number): void {
    const wait = this.#wait;
    this.#restart();
    void this.#link.drained?.(ms).then(() => {
      if (wait !== this.#wait || wait.hasDrained) return;
      wait.hasDrained = true;
      this.#restart();
    });
  }

  #restart(): void {
    if (this.#isStopped) return;
    this.#mark = this.#link.progress.mark();
    this.#timer.refresh();
  }
}
