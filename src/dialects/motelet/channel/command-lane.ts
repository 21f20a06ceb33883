import type { Chunk } from '../../../protocol/chunk.ts';
import type { Outbox } from '../../../protocol/outbox.ts';

interface Turn {
  remaining: number;
  take(): Promise<void>;
}

export interface Passage {
  /** How much of its command has yet to leave. */
  remaining: number;
  signal: AbortSignal;
  onAcknowledged?: () => void;
}

/** All paced commands share the link as one stream does, and the one with the least left to send goes first. */
export class CommandLane {
  readonly #outbox: Outbox;
  readonly #waiting: Turn[] = [];
  #isBusy = false;

  constructor(outbox: Outbox) {
    this.#outbox = outbox;
  }

  /** Resolves when the chunk has left, or `signal` has taken it back. */
  send(chunk: Chunk, { remaining, signal, onAcknowledged }: Passage): Promise<void> {
    return new Promise((resolve) => {
      const take = async (): Promise<void> => {
        if (!signal.aborted) await this.#outbox.enqueue(chunk, onAcknowledged, signal);
        resolve();
      };
      this.#waiting.splice(this.#waiting.findLastIndex((turn) => turn.remaining <= remaining) + 1, 0, {
        remaining,
        take,
      });
      if (!this.#isBusy) void this.#serve();
    });
  }

  async #serve(): Promise<void> {
    this.#isBusy = true;
    for (let turn; (turn = this.#waiting.shift());) await turn.take();
    this.#isBusy = false;
  }
}
