/** Past this, two clocks may have drifted too far apart. */
const FRESH_MS = 60_000;

/** A lower bound on a device's uptime, from what it last said. It needs no true time on either side. */
export class DeviceClock {
  #best: { uptimeMs: number; at: number } | undefined;

  /** The device gives its uptime, and so keeps to an expiry. */
  get isKnown(): boolean {
    return this.#best !== undefined;
  }

  get isFresh(): boolean {
    return this.#best !== undefined && performance.now() - this.#best.at < FRESH_MS;
  }

  note(uptimeMs: number): void {
    // A reading that was held up on its way would make commands expire early. A lower one is a new boot.
    const wasHeldUp =
      this.isFresh && uptimeMs >= (this.#best?.uptimeMs ?? 0) && uptimeMs < this.#bound() - 1000;
    if (!wasHeldUp) this.#best = { uptimeMs, at: performance.now() };
  }

  /** An uptime that the device will have reached `ms` from now. */
  after(ms: number): number | undefined {
    return this.#best && Math.min(Math.floor(this.#bound() + ms), Number.MAX_SAFE_INTEGER);
  }

  #bound(): number {
    return this.#best ? this.#best.uptimeMs + performance.now() - this.#best.at : 0;
  }
}
