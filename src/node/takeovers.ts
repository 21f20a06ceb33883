import type { Condition } from '../kube/conditions.ts';

export const DUPLICATE_IDENTITY = 'DuplicateIdentity';
/** One takeover is a device that has lost its link. Two devices that share an identity keep ousting each other. */
const SUSPICIOUS = { takeovers: 3, withinMs: 60_000 };
export const DUPLICATE_REMEMBERED_MS = 600_000;

export const NO_DUPLICATE: Required<Condition> = {
  type: DUPLICATE_IDENTITY,
  status: 'False',
  reason: 'NoRecentTakeovers',
  message: 'its connections no longer replace each other',
};

/** The times at which a device's open connection was replaced by a new one. */
export class Takeovers {
  #times: number[] = [];

  /** Returns the condition to show, if this one is one too many. */
  note(now: number, addresses: [old: string, fresh: string]): Required<Condition> | undefined {
    this.#times = [...this.#times, now]
      .filter((time) => now - time < SUSPICIOUS.withinMs)
      .slice(-SUSPICIOUS.takeovers);
    if (this.#times.length < SUSPICIOUS.takeovers) return undefined;
    const from = [...new Set(addresses)].sort().join(' and ');
    const message = `connections from ${from} keep replacing each other, so two devices seem to share this identity; revoke it, and enrol each by itself`;
    return { type: DUPLICATE_IDENTITY, status: 'True', reason: DUPLICATE_IDENTITY, message };
  }
}
