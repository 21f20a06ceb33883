import { ProtocolError, type Envelope } from './envelope.ts';

export interface ReorderLimits {
  envelopes: number;
  bytes: number;
}

/** Puts one stream's envelopes in order, once each, up to the lowest complete one. */
export class Reorderer {
  readonly #limits: ReorderLimits;
  readonly #early = new Map<number, Envelope>();
  #earlyBytes = 0;
  #next: number;
  #ended = false;

  constructor(limits: ReorderLimits, next = 0) {
    this.#limits = limits;
    this.#next = next;
  }

  /** The seq that is awaited. */
  get next(): number {
    return this.#next;
  }

  /** What waits behind a gap. */
  get buffered(): ReorderLimits {
    return { envelopes: this.#early.size, bytes: this.#earlyBytes };
  }

  get hasGap(): boolean {
    return this.#early.size > 0;
  }

  /** The first that waits behind a gap. */
  get afterGap(): Envelope | undefined {
    return this.#early.get(Math.min(...this.#early.keys()));
  }

  /** Returns what can now be delivered. Throws once more has arrived early than the limits allow. */
  push(envelope: Envelope): Envelope[] {
    if (this.#ended || envelope.seq < this.#next || this.#early.has(envelope.seq)) return [];
    // A copy, or a few bytes buffered here would keep their whole network buffer alive.
    const kept =
      envelope.seq > this.#next ? { ...envelope, payload: Buffer.from(envelope.payload) } : envelope;
    this.#early.set(kept.seq, kept);
    this.#earlyBytes += kept.payload.length;
    const ready = this.#release();
    if (this.#early.size > this.#limits.envelopes || this.#earlyBytes > this.#limits.bytes) {
      throw new ProtocolError(`too much arrived ahead of envelope ${this.#next}`);
    }
    return ready;
  }

  /** Gives up on the first gap, and returns what was waiting behind it. */
  skipGap(): Envelope[] {
    this.#next = this.afterGap?.seq ?? this.#next;
    return this.#release();
  }

  #release(): Envelope[] {
    const ready: Envelope[] = [];
    for (let envelope; (envelope = this.#early.get(this.#next));) {
      this.#early.delete(this.#next++);
      this.#earlyBytes -= envelope.payload.length;
      ready.push(envelope);
      if (envelope.complete) this.#end();
    }
    return ready;
  }

  #end(): void {
    this.#ended = true;
    this.#early.clear();
    this.#earlyBytes = 0;
  }
}
