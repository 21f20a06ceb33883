export interface Rate {
  burst: number;
  perSecond: number;
}

/** A token bucket, which may be overdrawn. */
export class TokenBucket {
  readonly #rate: Rate;
  /** When it will be full again. */
  #fullAt = 0;

  constructor(rate: Rate) {
    this.#rate = rate;
  }

  /** Returns how many milliseconds it is overdrawn by; 0 if it is not. */
  spend(amount = 1): number {
    const now = performance.now();
    const { burst, perSecond } = this.#rate;
    this.#fullAt = Math.max(this.#fullAt, now) + (amount * 1000) / perSecond;
    return Math.max(0, this.#fullAt - now - (burst * 1000) / perSecond);
  }

  /** Spends it only if it is there. */
  allows(amount = 1): boolean {
    const before = this.#fullAt;
    if (this.spend(amount) === 0) return true;
    this.#fullAt = before;
    return false;
  }
}
