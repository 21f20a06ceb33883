import { TokenBucket } from '../protocol/token-bucket.ts';
import { BROKER_LIMITS } from './limits.ts';
import type { PendingConnection } from './pending-connections.ts';
import { Resends } from './resends.ts';
import type { Cause } from '../formats/cause.ts';

/** By then the token buckets of a device that has left are full again. */
const REMEMBERED_MS = 30_000;
const TOO_MANY: Cause = {
  reason: 'TooManyConnections',
  message: `more than ${BROKER_LIMITS.unsubscribedConnections} of its connections have not subscribed, and this was the oldest`,
};

/** What one device may use over all its connections, so that it gains nothing by opening another. */
export class RateLimiter {
  readonly packets = new TokenBucket(BROKER_LIMITS.packetRate);
  readonly strayBytes = new TokenBucket(BROKER_LIMITS.strayRate);
  readonly spaceBytes = new TokenBucket(BROKER_LIMITS.spaceRate);
  readonly resends = new Resends();
  /** Oldest first. */
  #unsubscribed: PendingConnection[] = [];

  /** Until all its buckets have tokens again. */
  get waitMs(): number {
    return Math.max(this.packets.spend(0), this.strayBytes.spend(0), this.spaceBytes.spend(0));
  }

  /** For a connection that has logged in. Each may hold large packets, and only subscribing replaces another. */
  admit(pending: PendingConnection): void {
    this.#unsubscribed.push(pending);
    if (this.#unsubscribed.length > BROKER_LIMITS.unsubscribedConnections)
      this.#unsubscribed.shift()?.reject(TOO_MANY);
  }

  /** It has subscribed, or closed. */
  settle(pending: PendingConnection): void {
    this.#unsubscribed = this.#unsubscribed.filter((each) => each !== pending);
  }
}

export class RateLimiters {
  readonly #byDevice = new Map<
    string,
    { rateLimiter: RateLimiter; connections: number; expiry?: NodeJS.Timeout }
  >();

  readonly #arrivals = new TokenBucket(BROKER_LIMITS.arrivalRate);

  /**
   * How long a device's login must wait in a storm; undefined if that is too long. Only a known device
   * gets this far, and one that keeps reconnecting counts once, so neither can use up the others' tokens.
   */
  loginDelayMs(device: string): number | undefined {
    if (this.#byDevice.has(device)) return 0;
    return this.#arrivals.spend(0) > BROKER_LIMITS.arrivalWaitMs ? undefined : this.#arrivals.spend();
  }

  /** Call `release` once, when the connection has closed. */
  acquire(device: string): { rateLimiter: RateLimiter; release: () => void } {
    const entry = this.#byDevice.get(device) ?? { rateLimiter: new RateLimiter(), connections: 0 };
    this.#byDevice.set(device, entry);
    entry.connections++;
    clearTimeout(entry.expiry);
    entry.expiry = undefined;
    return {
      rateLimiter: entry.rateLimiter,
      release: () => {
        if (--entry.connections === 0) this.#forgetLater(device);
      },
    };
  }

  #forgetLater(device: string): void {
    const entry = this.#byDevice.get(device);
    if (entry) entry.expiry = setTimeout(() => this.#byDevice.delete(device), REMEMBERED_MS).unref();
  }
}
