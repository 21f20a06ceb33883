import type { Cause } from '../../formats/cause.ts';
import { BROKER_LIMITS } from '../limits.ts';

export const REPLAY_WITHHELD: Cause = {
  reason: 'SlowReader',
  message: 'its wildcards get no retained messages this time, as its last connections were lost under them',
};

/** How a client's connection went. */
export interface Visit {
  replayedBytes: number;
  wasReplayWithheld: boolean;
  isGraceful: boolean;
  /** How long it lasted, in periods of its keepalive. */
  keepalives: number;
}

/**
 * On a slow link, the answer to a ping waits behind the retained messages, in buffers that we cannot see. The client
 * gives up, connects again, subscribes again, and is sent the same. This notices that loop, and breaks it.
 */
export class ReplayGuard {
  /** In a row, by device. */
  readonly #losses = new Map<string, number>();

  withholds(device: string): boolean {
    return (this.#losses.get(device) ?? 0) >= BROKER_LIMITS.lostReplays.inARow;
  }

  ended(device: string, { replayedBytes, wasReplayWithheld, isGraceful, keepalives }: Visit): void {
    if (wasReplayWithheld) return this.forget(device);
    if (replayedBytes < BROKER_LIMITS.lostReplays.bytes) return;
    // A client pings after one period, and waits for at most another. We may learn of that only from its successor.
    if (isGraceful || keepalives < 1 || keepalives > 5) this.forget(device);
    else this.#losses.set(device, (this.#losses.get(device) ?? 0) + 1);
  }

  forget(device: string): void {
    this.#losses.delete(device);
  }
}
