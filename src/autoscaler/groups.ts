import { provider } from '#autoscaler';
import { deviceOfProviderId, providerId } from '../kube/device-nodes.ts';
import { keyOf } from '../kube/objects.ts';
import type { RealNodes } from '../kube/real-nodes.ts';
import type { DevicePool } from '../resources/device-pool.ts';
import { NAMESPACE_KEY, POOL_LABEL } from '../resources/names.ts';
import type { Fleet } from '../fleet/fleet.ts';
import {
  isUp,
  nameOf,
  sparesOf,
  targetOf,
  viewOf,
  type Member,
  type PoolView,
} from '../controllers/pools/pool-view.ts';
import { Refused } from './refused.ts';

const { RUNNING, CREATING, DELETING } = provider.Instance.State;
const OUT_OF_RESOURCES = 1;

export type Sources = Pick<Fleet, 'client' | 'pools' | 'poolMembers' | 'records' | 'nodes'>;
export type NodeReference = provider.NodeReference.$Properties;

export function scaledPools({ pools }: Sources): DevicePool[] {
  return [...pools.values()].filter(({ spec }) => spec.autoscaler.enabled);
}

export function groupNamed(sources: Sources, id: string): PoolView {
  const pool = sources.pools.get(id);
  if (!pool) throw new Refused('NOT_FOUND', `there is no DevicePool "${id}"; an id is NAMESPACE/NAME`);
  if (!pool.spec.autoscaler.enabled)
    throw new Refused('NOT_FOUND', `${id} has spec.autoscaler.enabled: false`);
  return viewOf(pool, sources);
}

/** In whatever state the device is: the autoscaler crashes if a node that it removes loses its group. */
export function poolOfNode(
  sources: Sources,
  { providerID = '', labels = {} }: NodeReference,
): DevicePool | undefined {
  const device = deviceOfProviderId(providerID);
  const labelled = providerID
    ? undefined
    : sources.pools.get(`${labels[NAMESPACE_KEY]}/${labels[POOL_LABEL]}`);
  const pool = device ? sources.poolMembers.poolOf(device) : labelled;
  return pool?.spec.autoscaler.enabled ? pool : undefined;
}

/** Those that are up, and stay so. */
export function keptIn({ pool, members }: PoolView): Member[] {
  const released = new Set(pool.spec.release);
  return members.filter((member) => isUp(member) && !released.has(nameOf(member)));
}

/** The size that it can reach now, were there no maximum. */
export function reachOf(view: PoolView): number {
  return keptIn(view).length + sparesOf(view).spares.length;
}

export function groupOf(view: PoolView): provider.Group.$Properties {
  const { pool, members } = view;
  const target = targetOf(view);
  const reach = reachOf(view);
  return {
    id: keyOf(pool),
    minSize: pool.spec.minSize,
    maxSize: Math.max(target, Math.min(pool.spec.maxSize, reach)),
    debug: `DevicePool ${keyOf(pool)}: target ${target}, ${reach} of ${members.length} devices available`,
  };
}

/** A failed wake is the autoscaler's business only when no other device can take its place. */
export function unreplacedIn(view: PoolView): Member[] {
  const released = new Set(view.pool.spec.release);
  return view.members
    .filter((member) => member.state === 'WakeFailed' && !released.has(nameOf(member)))
    .sort((a, b) => b.since - a.since || nameOf(a).localeCompare(nameOf(b)))
    .slice(0, Math.max(0, targetOf(view) - reachOf(view)));
}

/** Never a device on standby, which the autoscaler would delete as one that failed to register. */
export function instancesOf(view: PoolView, realNodes: RealNodes): provider.Instance.$Properties[] {
  const kept = new Set(keptIn(view));
  const failed = new Set(unreplacedIn(view));
  return view.members.flatMap((member) => {
    const id = member.node?.spec.providerID ?? providerId(keyOf(member.device), realNodes);
    if (kept.has(member)) return { id, status: { instanceState: member.node ? RUNNING : CREATING } };
    if (!failed.has(member)) return member.node ? { id, status: { instanceState: DELETING } } : [];
    const errorInfo = {
      errorCode: 'WakeFailed',
      errorMessage: member.failure,
      instanceErrorClass: OUT_OF_RESOURCES,
    };
    return { id, status: { instanceState: CREATING, errorInfo } };
  });
}
