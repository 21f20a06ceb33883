const RETRY_MS = 1000;

/** Sends what is news at that moment, and returns false if the link refuses it. */
type Offer = () => boolean;

/** Peripherals whose news the link has refused take turns to offer it again, so that a fast one cannot crowd out the rest. */
export class ReportQueue {
  readonly #waiting = new Set<Offer>();
  readonly #retryMs: number;
  #timer: NodeJS.Timeout | undefined;

  constructor(retryMs = RETRY_MS) {
    this.#retryMs = retryMs;
  }

  /** One that is already waiting keeps its place. */
  add(offer: Offer): void {
    this.#waiting.add(offer);
    this.#flush();
  }

  delete(offer: Offer): void {
    this.#waiting.delete(offer);
  }

  #flush(): void {
    for (const offer of this.#waiting) {
      if (!offer()) break;
      this.#waiting.delete(offer);
    }
    if (this.#waiting.size === 0 || this.#timer) return;
    this.#timer = setTimeout(() => {
      this.#timer = undefined;
      this.#flush();
    }, this.#retryMs).unref();
  }
}
