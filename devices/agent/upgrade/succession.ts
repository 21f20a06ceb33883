/** So many starts in a row may fail before the agent before it is tried. */
const STARTS_EACH = 3;
const UNEXPLAINED = 'it was killed or crashed soon after its start';

export interface Rollback {
  attempt: string;
  reason: string;
}

/** `<state>/bundles/bundles.json`. Bundles are named by their SHA-256. */
export interface Stored {
  version: 1;
  /** The one that is started, and that hands over to `current`. */
  installed?: string;
  current?: string;
  rollback?: Rollback;
  /** The last upgrade and the one before it. `current` is one of them, unless both keep failing. */
  upgrades?: string[];
  /** The last upgrade's, and how long it gave an agent to reach the gateway. */
  attempt?: string;
  trialMs?: number;
  /** Starts in a row that have failed. */
  failures?: number;
  /** The last start, until it has passed its probation or was stopped in order. */
  start?: { id: string; bootId: string; failure?: string; isHopeless?: boolean };
}

export function upgradesIn({ upgrades, current }: Stored): string[] {
  return upgrades ?? (current ? [current] : []);
}

function failuresBefore({ failures = 0, start }: Stored, bootId: string): number {
  if (start?.isHopeless) return (Math.floor(failures / STARTS_EACH) + 1) * STARTS_EACH;
  // One that left no record of its end in another boot has met a power cut.
  return start && (start.failure || start.bootId === bootId) ? failures + 1 : failures;
}

/**
 * The record with one more start, whose agent is `current`, or else the installed one. When that fails too, the
 * cause is not the upgrade, as with a wrong flag, so the turn comes round to the newest again.
 */
export function withStart(stored: Stored, start: { id: string; bootId: string }): Stored {
  const upgrades = upgradesIn(stored);
  const round = STARTS_EACH * (upgrades.length + 1);
  const failures = failuresBefore(stored, start.bootId) % round;
  const current = upgrades[Math.floor(failures / STARTS_EACH)];
  const next = { ...stored, upgrades, current, failures, start };
  if (current === stored.current) return next;
  if (current === upgrades[0]) return { ...next, rollback: undefined };
  if (stored.current !== upgrades[0]) return next;
  const reason = `after it had passed its trial, ${stored.start?.failure ?? UNEXPLAINED}`;
  return { ...next, rollback: { attempt: stored.attempt ?? '', reason } };
}

/** The record once its last start has proved good. Any newer agents are given up for good. */
export function withPass(stored: Stored): Stored {
  const upgrades = upgradesIn(stored);
  const kept = stored.current ? upgrades.slice(upgrades.indexOf(stored.current)) : [];
  return { ...stored, upgrades: kept, failures: undefined, start: undefined };
}
