/**
 * Shard ownership: which replica reconciles a device, as this replica sees it.
 *
 *   theirs ── the device connects here ──▶ claiming ── our claim is stored ──▶ ours
 *     │ ▲                                                                       │
 *     │ └────────────────── another replica's claim is stored ◀─────────────────┘
 *     ▼ that replica dies
 *   nobodys ── we lead ──▶ adopted ── the device connects here ──▶ adoptedClaiming ──▶ ours
 *
 * `fenced` overrides them all for as long as this replica's own Lease is in doubt.
 */
export type OwnershipState =
  /** The EdgeDevice's claim names this replica. */
  | 'ours'
  /** A live replica has claimed it. */
  | 'theirs'
  /** No live replica has claimed it, so it is the leader's, and that is another replica. */
  | 'nobodys'
  /** No live replica has claimed it, and this one is the leader. */
  | 'adopted'
  /** It has connected here, and is another replica's until our claim is stored. */
  | 'claiming'
  /** It has connected here, and is ours as the leader's even before our claim is stored. */
  | 'adoptedClaiming'
  /** Other replicas may have taken this one for dead, and its devices with that. */
  | 'fenced';

/** What the cluster says of a device. */
export interface Assignment {
  /** Who has the claim: this replica, another that is live or dead, or none. */
  readonly claimant: 'self' | 'live' | 'dead' | 'none';
  readonly isLeader: boolean;
}

export interface Ownership {
  /** Never `fenced`, which depends on the time of asking: see `admit`. */
  readonly state: Exclude<OwnershipState, 'fenced'>;
  readonly assignment: Assignment;
  /** Another replica has had the claim since this one joined, and may have done what our watches have yet to bring. */
  readonly hadOtherOwner: boolean;
}

/** What this replica has of the device. `asleep` is a session that ended as planned, with a time to wake. */
export type Contact = 'session' | 'asleep' | 'none';

/** What a queue's reconciler can do. By default it needs the device to be ours, and the permission to write. */
export interface OwnershipRule {
  /** It also runs for a device that has connected here and whose claim is not yet stored. */
  whileClaiming?: boolean;
  /** It also runs while this replica is fenced, as what it tells a device must not wait for the API server. */
  whileFenced?: boolean;
}

export const UNOWNED: Ownership = {
  state: 'nobodys',
  assignment: { claimant: 'none', isLeader: false },
  hadOtherOwner: false,
};

/** Whether this replica, and no other, writes the device's Node, its status and its pods. */
export function isOwned({ state }: Ownership): boolean {
  return state === 'ours' || state === 'adopted' || state === 'adoptedClaiming';
}

/** Whether the device has connected here, and the cluster does not say so yet. */
export function isClaiming({ state }: Ownership): boolean {
  return state === 'claiming' || state === 'adoptedClaiming';
}

/** Whether this replica writes the EdgeDevice's status, and renews its Node's Lease. */
export function isOwnedOrClaiming(ownership: Ownership): boolean {
  return isOwned(ownership) || isClaiming(ownership);
}

export function isSameAssignment(one: Assignment, other: Assignment): boolean {
  return one.claimant === other.claimant && one.isLeader === other.isLeader;
}

function stateFor({ claimant, isLeader }: Assignment, wantsClaim: boolean): Ownership['state'] {
  if (claimant === 'self') return 'ours';
  if (claimant !== 'live' && isLeader) return wantsClaim ? 'adoptedClaiming' : 'adopted';
  if (wantsClaim) return 'claiming';
  return claimant === 'live' ? 'theirs' : 'nobodys';
}

/** The one transition. It returns `previous` itself if nothing has changed. */
export function nextOwnership(previous: Ownership, assignment: Assignment, contact: Contact): Ownership {
  // One that has left may be connected elsewhere by now, unless it has gone to sleep.
  const wantsClaim = contact === 'session' || (contact === 'asleep' && isClaiming(previous));
  const state = stateFor(assignment, wantsClaim);
  if (state === previous.state && isSameAssignment(assignment, previous.assignment)) return previous;
  const isOthers = assignment.claimant === 'live' || assignment.claimant === 'dead';
  return { state, assignment, hadOtherOwner: previous.hadOtherOwner || isOthers };
}

/** What becomes of a key in front of a queue. `ownership` is undefined for a key that has no device. */
export function admit(
  ownership: Ownership | undefined,
  isFenced: boolean,
  rule: OwnershipRule,
): 'run' | 'skip' | 'wait' {
  const state: OwnershipState | undefined = isFenced && !rule.whileFenced ? 'fenced' : ownership?.state;
  switch (state) {
    case 'fenced':
      return 'wait';
    case 'ours':
    case 'adopted':
    case 'adoptedClaiming':
      return 'run';
    case 'claiming':
      return rule.whileClaiming ? 'run' : 'skip';
    case 'theirs':
    case 'nobodys':
    case undefined:
      return 'skip';
  }
}
