import { conditionOf } from '../../kube/conditions.ts';
import { installStateOf } from '../../resources/device-phase.ts';
import { parseDuration } from '../../resources/duration.ts';
import type { EdgeDevice } from '../../resources/edge-device.ts';
import { CHECK_PREFIX } from '../../resources/names.ts';
import { isPinned, type PoolState } from '../../resources/pool-member.ts';
import { isAbsent } from '../../fleet/store/entry.ts';
import {
  availableFrom,
  countIn,
  hasSize,
  isUp,
  nameOf,
  parkedStateOf,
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

type Why = Pick<Member, 'reason' | 'failure'>;
type Move = (member: Member, state: PoolState, why?: Why) => void;

export interface PlanInputs {
  podsOn: (member: Member) => number;
  /** A wake's time does not run while no gateway does. */
  leadingSince: number;
}

/** The first critical check that has yet to pass. An install job comes before those, which may depend on it. */
function openCheckOf(device: EdgeDevice): string | undefined {
  const checks = installStateOf(device) === 'done' ? device.spec.health?.checks : undefined;
  return checks
    ?.filter(({ critical }) => critical)
    .map(
      ({ name }) =>
        conditionOf(device.status?.conditions, CHECK_PREFIX + name) ?? {
          status: 'False',
          reason: '',
          message: name,
        },
    )
    .find(({ status, reason }) => status === 'False' || reason === 'Undecided')?.message;
}

function whyLate({ device, node }: Member): string {
  const { power, conditions } = device.status ?? {};
  if (power?.message) return power.message;
  if (isAbsent({ device })) return 'it did not connect';
  const registered = conditionOf(conditions, 'NodeRegistered');
  const taken = registered?.reason === 'NodeNameTaken' ? registered.message : undefined;
  return (node ? openCheckOf(device) : taken) ?? 'it did not become ready';
}

function park(member: Member, move: Move, why: Why): void {
  move(member, member.node ? 'Parking' : parkedStateOf(why), why);
}

function followWake({ pool, now }: PoolView, member: Member, dueAt: number, move: Move): void {
  const { device, node } = member;
  const { commandFailure, pool: placement } = device.status ?? {};
  if (node && !node.metadata.deletionTimestamp && !openCheckOf(device)) move(member, 'Active');
  else if (commandFailure && commandFailure.turn === placement?.turn)
    park(member, move, { reason: 'CommandFailed', failure: commandFailure.message });
  else if (now >= dueAt)
    park(member, move, {
      reason: 'DeadlineExceeded',
      failure: `${whyLate(member)} (waited ${pool.spec.wakeDeadline})`,
    });
}

/** Why one that is up must go, whatever the size. */
function reasonToGo({ pool }: PoolView, { device, state }: Member, isReleased: boolean): Why | undefined {
  if (isPinned(device)) return undefined;
  if (isReleased) return { reason: RELEASED };
  if (state === 'Active' && !hasSize(pool)) return undefined;
  if (device.spec.disabled) return { reason: 'Disabled' };
  const failure = `its install job failed: ${device.status?.install?.message}`;
  return installStateOf(device) === 'failed' ? { reason: 'InstallFailed', failure } : undefined;
}

/** Wakes are cancelled first, and then those go that are of no use, or have the fewest pods. */
function shed(view: PoolView, podsOn: (member: Member) => number, move: Move): void {
  const up = view.members.filter(isUp);
  const cost = (member: Member): number => {
    if (member.state === 'Waking') return member.node ? -2 : -3;
    return conditionOf(member.node?.status?.conditions, 'Ready')?.status === 'True' ? podsOn(member) : -1;
  };
  // A pinned device may yet fail to wake, so no other makes way for it until then.
  const unproven = up.filter(({ device, state }) => isPinned(device) && state === 'Waking').length;
  const surplus = up.length - targetOf(view);
  const order = up
    .filter(({ device }) => !isPinned(device))
    .sort((a, b) => cost(a) - cost(b) || b.since - a.since);
  for (const [at, member] of order.entries())
    if (at < surplus - (member.state === 'Active' ? unproven : 0))
      park(member, move, { reason: 'ScaledDown' });
}

function fill(view: PoolView, move: Move): void {
  let missing = targetOf(view) - view.members.filter(isUp).length;
  let slots = view.pool.spec.maxWaking - countIn(view, 'Waking');
  for (const member of sparesOf(view).spares) {
    const isBack = member.state === 'Parking';
    if (missing <= 0 && !isPinned(member.device)) return;
    if (!isBack && slots-- <= 0) continue;
    move(member, isBack ? 'Active' : 'Waking');
    missing--;
  }
}

/** What should become of each of a pool's devices now. The drain takes one from Parking to Standby. */
export function planFor(current: PoolView, { podsOn, leadingSince }: PlanInputs): Plan {
  const view = { ...current, members: current.members.map((member) => ({ ...member })) };
  const { pool, members, now } = view;
  const released = new Set(pool.spec.release);
  const dueAt = ({ since }: Member): number =>
    Math.max(since, leadingSince) + parseDuration(pool.spec.wakeDeadline);
  const move: Move = (member, state, { reason, failure }: Why = {}) =>
    Object.assign(member, { state, since: now, reason, failure, message: undefined });
  for (const member of members) {
    if (member.state === 'Waking') followWake(view, member, dueAt(member), move);
    const why = reasonToGo(view, member, released.has(nameOf(member)));
    if (why && isUp(member)) park(member, move, why);
    else if (why?.reason === RELEASED && member.state === 'Parking') member.reason = RELEASED;
  }
  fill(view, move);
  shed(view, podsOn, move);
  const nextAt = members
    .map((member) => (member.state === 'Waking' ? dueAt(member) : availableFrom(pool, member)))
    .reduce((first, at) => (at > now ? Math.min(first, at) : first), Infinity);
  return { view, nextAt };
}
