import type { Obstacle } from './obstacles.ts';

const BACKOFF_MS = { first: 10_000, max: 900_000 };
/** When so many devices in a row meet an obstacle that may be everywhere, it is taken to be. */
const MAX_IN_A_ROW = 3;

/** The devices that could not start a job, and when each is tried again. The next leader tries them all anew. */
export class Deferrals {
  readonly #devices = new Map<string, { attempt: number; reason: string; delayMs: number; dueAt: number }>();
  readonly #now: () => number;
  #inARow = 0;

  constructor(now = (): number => performance.now()) {
    this.#now = now;
  }

  /** Whether another device is worth trying in the place of one that has met this. */
  accepts({ mayBeEverywhere }: Obstacle): boolean {
    return !mayBeEverywhere || this.#inARow < MAX_IN_A_ROW;
  }

  /** Returns false if that attempt is known already. */
  add(device: string, attempt: number, { reason, mayBeEverywhere }: Obstacle): boolean {
    const last = this.#devices.get(device);
    if (last?.attempt === attempt) return false;
    const delayMs = last ? Math.min(2 * last.delayMs, BACKOFF_MS.max) : BACKOFF_MS.first;
    this.#devices.set(device, { attempt, reason, delayMs, dueAt: this.#now() + delayMs });
    if (mayBeEverywhere) this.#inARow++;
    return true;
  }

  noteSuccess(device: string): void {
    this.#devices.delete(device);
    this.#inARow = 0;
  }

  reasonOf(device: string): string | undefined {
    return this.#devices.get(device)?.reason;
  }

  /** Zero or less once the device may be tried again. */
  waitMs(device: string): number {
    return (this.#devices.get(device)?.dueAt ?? 0) - this.#now();
  }
}
