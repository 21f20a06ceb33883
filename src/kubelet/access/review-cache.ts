import { messageOf } from '../../telemetry/logger.ts';
import { RequestError } from '../backend.ts';
import type { Limits } from '../limits.ts';
import { unlessAborted } from '../../protocol/unless-aborted.ts';

export interface Decision<T> {
  value: T;
  keepMs: number;
}

/** Remembers the API server's verdicts. Identical questions share one review, and failures are not kept. */
export class ReviewCache<T> {
  readonly #limits: Limits;
  /** Least recently used first. */
  readonly #verdicts = new Map<string, { value: T; expiresAt: number }>();
  readonly #pending = new Map<string, Promise<T>>();

  constructor(limits: Limits) {
    this.#limits = limits;
  }

  async get(key: string, review: () => Promise<Decision<T>>): Promise<T> {
    const known = this.#verdicts.get(key);
    this.#verdicts.delete(key);
    if (known && known.expiresAt > performance.now()) {
      this.#verdicts.set(key, known);
      return known.value;
    }
    return this.#pending.get(key) ?? this.#begin(key, review);
  }

  #begin(key: string, review: () => Promise<Decision<T>>): Promise<T> {
    if (this.#pending.size >= this.#limits.pendingReviews) {
      throw new RequestError('too-many', 'too many callers are waiting to be checked');
    }
    // A review that is overdue keeps its place, so that a silent API server is not sent ever more.
    const reviewed = review()
      .then((verdict) => this.#remember(key, verdict))
      .finally(() => this.#pending.delete(key));
    const answer = unlessAborted(reviewed, AbortSignal.timeout(this.#limits.reviewMs)).catch((cause) => {
      const message = `the API server could not check the caller: ${messageOf(cause)}`;
      throw new RequestError('unavailable', message, { cause });
    });
    this.#pending.set(key, answer);
    return answer;
  }

  #remember(key: string, { value, keepMs }: Decision<T>): T {
    this.#verdicts.set(key, { value, expiresAt: performance.now() + keepMs });
    if (this.#verdicts.size > this.#limits.cachedReviews) {
      this.#verdicts.delete(this.#verdicts.keys().next().value!);
    }
    return value;
  }
}
