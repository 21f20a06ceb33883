import { nodeNameOf, ownerOf } from '../../kube/device-nodes.ts';
import { keyOf, latestTimeOf, type Node } from '../../kube/objects.ts';
import { installStateOf } from '../../resources/device-phase.ts';
import type { DevicePool } from '../../resources/device-pool.ts';
import { parseDuration } from '../../resources/duration.ts';
import type { EdgeDevice } from '../../resources/edge-device.ts';
import { isPinned, type PoolState } from '../../resources/pool-member.ts';
import { parseQuantity } from '../../resources/quantity.ts';
import type { Fleet } from '../../fleet/fleet.ts';
import { isAbsent } from '../../fleet/store/entry.ts';

/** The reason for parking a device that is not to be taken back halfway. */
export const RELEASED = 'Released';
/** How long a power switch is waited for once it is due. */
const SWITCHING_MS = 30_000;
const LIMITED = ['cpu', 'memory'] as const;

export type PoolSources = Pick<Fleet, 'poolMembers' | 'records' | 'nodes'>;

export interface Member {
  device: EdgeDevice;
  node: Node | undefined;
  state: PoolState;
  /** When that state began, in milliseconds. */
  since: number;
  reason?: string;
  message?: string;
  failure?: string;
}

/** A pool and its devices at one moment. */
export interface PoolView {
  pool: DevicePool;
  members: Member[];
  /** Devices that it selects, and that another pool has. */
  taken: EdgeDevice[];
  now: number;
}

/** Until a size is asked for, a pool parks nothing that runs. */
export const hasSize = ({ spec }: DevicePool): boolean => spec.replicas !== undefined;

function wasPrunedAwake(device: EdgeDevice, records: Fleet['records']): boolean {
  const { inherited } = records.of(device);
  return inherited !== undefined && !inherited.isParked;
}

export function memberOf(
  device: EdgeDevice,
  { nodes, poolMembers, records }: PoolSources,
  now: number,
): Member {
  const named = nodes.get(nodeNameOf(device));
  const node = named && ownerOf(named) === keyOf(device) ? named : undefined;
  const { pool } = device.status ?? {};
  if (pool) return { ...pool, device, node, since: latestTimeOf(pool.since) };
  const joined = poolMembers.poolOf(keyOf(device));
  const isUnsized = joined !== undefined && !hasSize(joined);
  if (isUnsized && wasPrunedAwake(device, records)) return { device, node, state: 'Active', since: now };
  // Pods run on while their device is offline.
  const mayBeRunning = isUnsized && device.status?.connection?.since !== undefined;
  const withNode = isAbsent({ device }) && !isPinned(device) && !mayBeRunning ? 'Parking' : 'Active';
  return { device, node, state: node ? withNode : 'Standby', since: now };
}

export function viewOf(pool: DevicePool, sources: PoolSources, now = Date.now()): PoolView {
  const { members, taken } = sources.poolMembers.of(pool);
  return { pool, members: members.map((device) => memberOf(device, sources, now)), taken, now };
}

export const parkedStateOf = ({ failure }: Pick<Member, 'failure'>): PoolState =>
  failure ? 'WakeFailed' : 'Standby';

export const nameOf = ({ device }: Member): string => device.metadata.name;

/** Whether it counts towards the size. */
export const isUp = ({ state }: Member): boolean => state === 'Active' || state === 'Waking';

export const countIn = ({ members }: PoolView, wanted: PoolState): number =>
  members.filter(({ state }) => state === wanted).length;

const isUnfit = ({ device }: Member): boolean =>
  !isPinned(device) && (device.spec.disabled || installStateOf(device) === 'failed');

/** How many devices should be up. */
export function targetOf({ pool: { spec }, members }: PoolView): number {
  const up = members.filter(isUp);
  // Without a size the unfit stay up, but do not make up the minimum.
  if (spec.replicas === undefined) return Math.max(up.length, spec.minSize + up.filter(isUnfit).length);
  const pinned = up.filter(({ device }) => isPinned(device)).length;
  return Math.max(Math.min(spec.replicas, spec.maxSize), spec.minSize, pinned);
}

/** While a device may be shutting down, only losing its power lets it start again. */
function settledAt({ device, since }: Member): number {
  const { power, pool, agent } = device.status ?? {};
  const delay = device.spec.pool?.power?.parkDelay;
  if (!delay || !pool || power?.state === 'Off') return 0;
  const mayBeHalted = isAbsent({ device }) ? power?.state === 'On' : agent?.capabilities?.includes('standby');
  return mayBeHalted ? since + parseDuration(delay) + SWITCHING_MS : 0;
}

/** Whether a drain may be called off. */
function mayStay({ device, node, reason, failure }: Member): boolean {
  return node !== undefined && !failure && (reason !== RELEASED || isPinned(device));
}

/** The time from which it can be brought up, if nothing else changes. */
export function availableFrom({ spec: { retryAfter } }: DevicePool, member: Member): number {
  const { device, state, since, node } = member;
  const { disabled, awaitingApproval, pool } = device.spec;
  if (isUp(member) || disabled || awaitingApproval || installStateOf(device) === 'failed') return Infinity;
  const isThere = !isAbsent({ device });
  if (state === 'Parking') return isThere && mayStay(member) ? 0 : Infinity;
  if (node || !(isThere || pool?.power)) return Infinity;
  return Math.max(state === 'WakeFailed' ? since + parseDuration(retryAfter) : 0, settledAt(member));
}

/** The surest first, and then the longest parked, which spreads the wear. */
function inOrderOfPromise(members: Member[]): Member[] {
  const rankOf = ({ device, state }: Member): number =>
    [
      !isPinned(device),
      state !== 'Parking',
      Boolean(device.status?.parkedNode?.unschedulable),
      state === 'WakeFailed',
      Boolean(device.status?.power?.message),
      isAbsent({ device }),
    ].reduce((rank, isWorse) => 2 * rank + Number(isWorse), 0);
  return members
    .map((member) => ({ member, rank: rankOf(member), name: nameOf(member) }))
    .sort((a, b) => a.rank - b.rank || a.member.since - b.member.since || (a.name < b.name ? -1 : 1))
    .map(({ member }) => member);
}

/** The devices that can be brought up now, in the order to try them, and whether a limit rules out more. */
export function sparesOf({ pool, members, now }: PoolView): { spares: Member[]; isLimited: boolean } {
  const { limits = {}, template } = pool.spec;
  const released = new Set(pool.spec.release);
  const candidates = inOrderOfPromise(
    members.filter((member) => availableFrom(pool, member) <= now && !released.has(nameOf(member))),
  );
  const budgets = LIMITED.filter((name) => limits[name]).map((name) => {
    const reported = ({ device }: Member): string | undefined => device.status?.machine?.capacity[name];
    const fallback = template?.capacity?.[name] ?? members.map(reported).find(Boolean);
    // One of unknown size may take it all.
    const costOf = (member: Member): bigint => parseQuantity(reported(member) ?? fallback ?? limits[name]);
    return {
      costOf,
      left: members.filter(isUp).reduce((left, member) => left - costOf(member), parseQuantity(limits[name])),
    };
  });
  const spares = candidates.filter((member) => {
    if (!isPinned(member.device) && budgets.some(({ costOf, left }) => costOf(member) > left)) return false;
    for (const budget of budgets) budget.left -= budget.costOf(member);
    return true;
  });
  return { spares, isLimited: spares.length < candidates.length };
}
