import { mergeConditions, truth, type Condition } from '../../kube/conditions.ts';
import type { DevicePoolStatus } from '../../resources/device-pool.ts';
import { countIn, sparesOf, targetOf, type PoolView } from './pool-view.ts';

type Counts = Required<Omit<DevicePoolStatus, 'conditions' | 'observedGeneration'>>;

function progress(
  { members }: PoolView,
  counts: Counts,
  isLimited: boolean,
): [reason: string, message: string] {
  const { target, replicas, active, waking, parking, wakeable } = counts;
  const sofar = `${active} of ${target} devices are active`;
  if (members.length === 0) return ['NoDevices', 'no device is in it; the selector is over spec.node.labels'];
  if (replicas + wakeable < target)
    return isLimited
      ? ['LimitReached', `${sofar}, and spec.limits allow no more`]
      : ['NoSpares', `${sofar}, and no other can be woken`];
  if (waking > 0 || active < target) return ['Waking', sofar];
  return [parking > 0 ? 'Parking' : 'AtTarget', sofar];
}

function overlap({ taken }: PoolView): Required<Condition> {
  const type = 'Overlapping';
  if (taken.length === 0)
    return { type, status: 'False', reason: 'Disjoint', message: 'it has every device that it selects' };
  const [first] = taken.map(({ metadata }) => metadata.name).sort();
  return {
    type,
    status: 'True',
    reason: 'InAnotherPool',
    message: `another pool has ${taken.length} of the devices that it selects, such as ${first}`,
  };
}

export function poolStatus(view: PoolView): DevicePoolStatus {
  const { spares, isLimited } = sparesOf(view);
  const active = countIn(view, 'Active');
  const waking = countIn(view, 'Waking');
  const counts = {
    target: targetOf(view),
    replicas: active + waking,
    active,
    waking,
    parking: countIn(view, 'Parking'),
    standby: countIn(view, 'Standby'),
    wakeFailed: countIn(view, 'WakeFailed'),
    wakeable: spares.filter(({ state }) => state !== 'Parking').length,
  };
  const [reason, message] = progress(view, counts, isLimited);
  const ready = { type: 'Ready', status: truth(active === counts.target), reason, message };
  return {
    observedGeneration: view.pool.metadata.generation,
    ...counts,
    conditions: mergeConditions(view.pool.status?.conditions, [ready, overlap(view)]),
  };
}
