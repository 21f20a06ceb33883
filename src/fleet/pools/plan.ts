import { conditionOf } from '../../kube/conditions.ts';
import { installStateOf } from '../../resources/device-phase.ts';
import { parseDuration } from '../../resources/duration.ts';
import { CHECK_PREFIX } from '../../resources/names.ts';
import { isPinned, type PoolState } from '../../resources/pool-member.ts';
import { isAbsent } from '../store/entry.ts';
import {
  availableFrom,
  countIn,
  isUp,
  nameOf,
  RELEASED,
  sparesOf,
  targetOf,
  type Member,
  type PoolView,
} from './pool-view.ts';

export interface Plan {
  /** The members as they should be. */
  view: PoolView;
  /** When to plan again, if nothing changes before. */
  nextAt: number;
}

type Move = (member: Member, state: PoolState, why?: { reason: string; message?: string }) => void;

function whyLate({ device }: Member): string {
  const { power, conditions = [] } = device.status ?? {};
  if (power?.message) return power.message;
  if (isAbsent({ device })) return 'it did not connect';
  const registered = conditionOf(conditions, 'NodeRegistered');
  const failing = conditions.find(({ type, status }) => type.startsWith(CHECK_PREFIX) && status === 'False');
  return (
    (registered?.reason === 'NodeNameTaken' ? registered : failing)?.message ?? 'it did not become ready'
  );
}

function followWake({ pool, now }: PoolView, member: Member, move: Move): void {
  const { commandFailure, pool: placement } = member.device.status ?? {};
  const { wakeDeadline } = pool.spec;
  if (member.node && !member.node.metadata.deletionTimestamp) move(member, 'Active');
  else if (commandFailure && commandFailure.turn === placement?.turn)
    move(member, 'WakeFailed', { reason: 'CommandFailed', message: commandFailure.message });
  else if (now >= member.since + parseDuration(wakeDeadline))
    move(member, 'WakeFailed', {
      reason: 'DeadlineExceeded',
      message: `${whyLate(member)} (waited ${wakeDeadline})`,
    });
}

function park(member: Member, move: Move, reason: string): void {
  move(member, member.node ? 'Parking' : 'Standby', { reason });
}

/** Wakes are cancelled first, and then those go that are of no use, or have the fewest pods. */
function shed(view: PoolView, podsOn: (member: Member) => number, move: Move): void {
  const up = view.members.filter(isUp);
  const cost = (member: Member): number => {
    if (member.state === 'Waking') return -2;
    return conditionOf(member.node?.status?.conditions, 'Ready')?.status === 'True' ? podsOn(member) : -1;
  };
  // A pinned device may yet fail to wake, so no other makes way for it until then.
  const unproven = up.filter(({ device, state }) => isPinned(device) && state === 'Waking').length;
  const surplus = up.length - targetOf(view);
  const order = up
    .filter(({ device }) => !isPinned(device))
    .sort((a, b) => cost(a) - cost(b) || b.since - a.since);
  for (const [at, member] of order.entries())
    if (at < surplus - (member.state === 'Active' ? unproven : 0)) park(member, move, 'ScaledDown');
}

function fill(view: PoolView, move: Move): void {
  let missing = targetOf(view) - view.members.filter(isUp).length;
  let slots = view.pool.spec.maxWaking - countIn(view, 'Waking');
  for (const member of sparesOf(view).spares) {
    const isBack = member.state === 'Parking';
    if ((missing <= 0 && !isPinned(member.device)) || (!isBack && slots-- <= 0)) return;
    move(member, isBack ? 'Active' : 'Waking');
    missing--;
  }
}

/** What should become of each of a pool's devices now. The drain takes one from Parking to Standby. */
export function planFor(current: PoolView, podsOn: (member: Member) => number): Plan {
  const view = { ...current, members: current.members.map((member) => ({ ...member })) };
  const { pool, members, now } = view;
  const released = new Set(pool.spec.release);
  const move: Move = (member, state, { reason, message }: Partial<Member> = {}) =>
    Object.assign(member, { state, since: now, reason, message });
  for (const member of members) {
    if (member.state === 'Waking') followWake(view, member, move);
    if (isPinned(member.device)) continue;
    if (released.has(nameOf(member)) && isUp(member)) park(member, move, RELEASED);
    else if (released.has(nameOf(member)) && member.state === 'Parking') member.reason = RELEASED;
    else if (member.state === 'Active' && installStateOf(member.device) === 'failed')
      park(member, move, 'InstallFailed');
  }
  fill(view, move);
  shed(view, podsOn, move);
  const nextAt = members
    .map((each) =>
      each.state === 'Waking'
        ? each.since + parseDuration(pool.spec.wakeDeadline)
        : availableFrom(pool, each),
    )
    .reduce((first, at) => (at > now ? Math.min(first, at) : first), Infinity);
  return { view, nextAt };
}
