import type { Condition } from '../kube/conditions.ts';
import type { Instant } from './clock.ts';

export const DUPLICATE_IDENTITY = 'DuplicateIdentity';
/** A device that is restarted may overlap with itself once. Two that share an identity keep replacing each other. */
const SUSPICIOUS = { takeovers: 3, withinMs: 60_000 };
const SUSPICION_MS = 600_000;

export const NO_DUPLICATE: Required<Condition> = {
  type: DUPLICATE_IDENTITY,
  status: 'False',
  reason: 'NoRecentTakeovers',
  message: 'its connections no longer replace each other',
};

/** When a device's connection was replaced while it still answered, which tells whether two share its identity. */
export interface Takeovers {
  readonly times: readonly number[];
  /** When the suspicion lapses, unless it is renewed. */
  readonly suspectedUntil?: number;
}

export const NO_TAKEOVERS: Takeovers = { times: [] };

export function withTakeover(takeovers: Takeovers, { monotonicMs }: Instant): Takeovers {
  const recent = [...takeovers.times, monotonicMs].filter((time) => monotonicMs - time < SUSPICIOUS.withinMs);
  return { ...takeovers, times: recent.slice(-SUSPICIOUS.takeovers) };
}

export function areTooMany({ times }: Takeovers): boolean {
  return times.length >= SUSPICIOUS.takeovers;
}

export function suspected(takeovers: Takeovers, { monotonicMs }: Instant): Takeovers {
  return { ...takeovers, suspectedUntil: monotonicMs + SUSPICION_MS };
}

export function duplicateCondition(addresses: readonly string[]): Required<Condition> {
  const from = [...new Set(addresses)].sort().join(' and ');
  const message = `connections from ${from} keep replacing each other, so two devices seem to share this identity; revoke it, and enrol each by itself`;
  return { type: DUPLICATE_IDENTITY, status: 'True', reason: DUPLICATE_IDENTITY, message };
}
