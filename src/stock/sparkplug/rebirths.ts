const MIN_INTERVAL_MS = 5000;
const MAX_INTERVAL_MS = 3_600_000;
/** After so long without a need, the interval is the shortest again. */
const RESET_AFTER_MS = 600_000;
/** So long a request waits for the node's subscription and for its birth, and stands for all other needs. */
const ANSWER_MS = 10_000;

/**
 * When one edge node is asked for its births. They are its largest messages, so the interval between two requests
 * doubles for as long as the need comes back. A need that comes too early waits: a quiet node would not show it again.
 */
export class Rebirths {
  readonly #send: (signal: AbortSignal) => Promise<void>;
  readonly #delayMs: number;
  #intervalMs = 0;
  #sentAt = -Infinity;
  #neededAt = -Infinity;
  #dueAt = Infinity;
  #timer: NodeJS.Timeout | undefined;
  #request: AbortController | undefined;

  /** `delayMs` leaves another host the time to ask first. */
  constructor(send: (signal: AbortSignal) => Promise<void>, delayMs: number) {
    this.#send = send;
    this.#delayMs = delayMs;
  }

  need(): void {
    const now = performance.now();
    const isWaiting = this.#dueAt !== Infinity;
    if (!isWaiting && now - Math.max(this.#neededAt, this.#sentAt) > RESET_AFTER_MS) this.#intervalMs = 0;
    this.#neededAt = now;
    if (!isWaiting) this.#schedule(Math.max(now + this.#delayMs, this.#sentAt + this.#intervalMs), true);
  }

  /** For an operator, who does not wait out a broken node's interval. */
  demand(): void {
    this.#schedule(this.#sentAt + MIN_INTERVAL_MS, false);
  }

  /** The node is born or dead, or the session has ended. */
  cancel(): void {
    clearTimeout(this.#timer);
    this.#dueAt = Infinity;
    this.#request?.abort();
    this.#request = undefined;
  }

  #schedule(dueAt: number, backsOff: boolean): void {
    if (this.#request || dueAt >= this.#dueAt) return;
    this.cancel();
    const waitMs = dueAt - performance.now();
    if (waitMs <= 0) return this.#ask(backsOff);
    this.#dueAt = dueAt;
    this.#timer = setTimeout(() => this.#ask(backsOff), waitMs).unref();
  }

  #ask(backsOff: boolean): void {
    if (backsOff) this.#intervalMs = Math.min(MAX_INTERVAL_MS, this.#intervalMs * 2 || MIN_INTERVAL_MS);
    this.#sentAt = performance.now();
    this.#dueAt = Infinity;
    this.#request = new AbortController();
    this.#timer = setTimeout(() => this.cancel(), ANSWER_MS).unref();
    // If nothing listens, the node's next message shows the need again.
    this.#send(this.#request.signal).catch(() => {});
  }
}
