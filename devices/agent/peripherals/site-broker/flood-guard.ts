import { printable } from '../../../../src/protocol/text.ts';
import { TokenBucket } from '../../../../src/protocol/token-bucket.ts';
import { SITE_LIMITS } from './limits.ts';

export class Flooding extends Error {}

/** Counts a broker's messages, across its connections. */
export class FloodGuard {
  readonly #bucket = new TokenBucket(SITE_LIMITS.messages);
  /** By Boyer and Moore's vote: if most of the cost is one topic's, this is it. */
  #suspect = '';
  #lead = 0;

  /** Returns the error to hang up with, once they are over the limit. */
  charge(topic: string, bytes: number): Flooding | undefined {
    const { burst, perSecond } = SITE_LIMITS.messages;
    const cost = 1 + Math.floor((topic.length + bytes) / 1024);
    // The bound makes it forget a topic that was busy long ago.
    this.#lead = Math.min(this.#lead + (topic === this.#suspect ? cost : -cost), burst / 10);
    if (this.#lead < 0) {
      this.#suspect = topic;
      this.#lead = -this.#lead;
    }
    if (this.#bucket.allows(cost)) return undefined;
    const where = this.#lead > burst / 100 ? `, most of them on ${printable(this.#suspect, 200)}` : '';
    return new Flooding(`the broker sends more than the limit of ${perSecond} messages a second${where}`);
  }
}
