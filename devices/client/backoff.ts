const DELAY_MS = { first: 250, max: 60_000 };
const GROWTH = 1.6;
/** A connection that lasted this long was a success. */
const SETTLED_MS = 5000;
/** One that the gateway served for this long shows that only the link is at fault, and that may recover at any time. */
const FLAPPING = { lastedMs: 500, maxFailures: 3 };

export interface Attempt {
  /** From its subscription on; undefined if it did not get that far. */
  lastedMs?: number;
  /** The gateway ended it, as it does when two devices share an identity. */
  wasRejected?: boolean;
  /** In place of the usual delay. */
  retryMs?: number;
}

/** How long a device waits before it connects again. */
export class Backoff {
  readonly #random: () => number;
  #failures = 0;

  constructor(random: () => number = Math.random) {
    this.#random = random;
  }

  delayAfter({ lastedMs = 0, wasRejected, retryMs }: Attempt): number {
    if (lastedMs > SETTLED_MS) this.#failures = 0;
    else if (lastedMs > FLAPPING.lastedMs && !wasRejected)
      this.#failures = Math.min(this.#failures, FLAPPING.maxFailures);
    const delayMs = retryMs ?? DELAY_MS.first * GROWTH ** this.#failures;
    this.#failures++;
    // The jitter keeps a fleet from returning all at once.
    return Math.min(DELAY_MS.max, delayMs) * (0.5 + this.#random() / 2);
  }
}
