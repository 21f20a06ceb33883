export interface Rate {
  burst: number;
  perSecond: number;
}

/** A token bucket, which may be overdrawn. */
export class TokenBucket {
  readonly #rate: Rate;
  /** When it will be whole again. */
  #wholeAt = 0;

  constructor(rate: Rate) {
    this.#rate = rate;
  }

  /** Returns how many milliseconds it is overdrawn by; 0 if it is not. */
  spend(amount = 1): number {
    const [now, { burst, perSecond }] = [performance.now(), this.#rate];
    this.#wholeAt = Math.max(this.#wholeAt, now) + (amount * 1000) / perSecond;
    return Math.max(0, this.#wholeAt - now - (burst * 1000) / perSecond);
  }

  /** Spends it only if it is there. */
  allows(amount = 1): boolean {
    const before = this.#wholeAt;
    if (this.spend(amount) === 0) return true;
    this.#wholeAt = before;
    return false;
  }
}
