import type { Envelope } from '../../../protocol/envelope.ts';
import { LINK_LIMITS } from './limits.ts';

/** Holds what a device sends right after reconnecting, for streams that it opened on an earlier link. */
export class EarlyEnvelopes {
  readonly #closesAt = performance.now() + LINK_LIMITS.early.ms;
  #held: Envelope[] = [];
  #bytes = 0;

  hold(envelope: Envelope): void {
    if (performance.now() > this.#closesAt) {
      this.#held = [];
      return;
    }
    this.#held.push({ ...envelope, payload: Buffer.from(envelope.payload) });
    this.#bytes += envelope.payload.length;
    while (this.#bytes > LINK_LIMITS.early.bytes || this.#held.length > LINK_LIMITS.early.envelopes) {
      // Output goes before an exit code does.
      const oldest = Math.max(
        0,
        this.#held.findIndex(({ complete }) => !complete),
      );
      this.#bytes -= this.#held.splice(oldest, 1)[0]?.payload.length ?? 0;
    }
  }

  take(sid: number): Envelope[] {
    const taken = this.#held.filter((envelope) => envelope.sid === sid);
    this.#held = this.#held.filter((envelope) => envelope.sid !== sid);
    this.#bytes -= taken.reduce((sum, { payload }) => sum + payload.length, 0);
    return taken;
  }
}
