import { deviceOfProviderId } from '../kube/device-nodes.ts';
import { CONFLICT, ignoring, NOT_FOUND } from '../kube/errors.ts';
import { keyOf } from '../kube/objects.ts';
import { specPatch } from '../kube/overrides.ts';
import { pathOf } from '../kube/paths.ts';
import type { DevicePool } from '../resources/device-pool.ts';
import { isPinned } from '../resources/pool-member.ts';
import { nameOf, sparesOf, targetOf, type PoolView } from '../controllers/pools/pool-view.ts';
import { groupNamed, keptIn, reachOf, unreplacedIn, type NodeReference, type Sources } from './groups.ts';
import { Refused } from './refused.ts';

const ATTEMPTS = 20;

type Resize = (view: PoolView) => { replicas?: number; release?: string[] };

function withinBounds({ pool }: PoolView, size: number): number {
  const { minSize, maxSize } = pool.spec;
  if (size >= minSize && size <= maxSize) return size;
  throw new Refused(
    'OUT_OF_RANGE',
    `${keyOf(pool)} would have ${size} devices, and takes ${minSize} to ${maxSize}`,
  );
}

export function increase(delta: number): Resize {
  if (delta <= 0) throw new Refused('INVALID_ARGUMENT', `an increase must be positive, not ${delta}`);
  return (view) => {
    const replicas = withinBounds(view, targetOf(view) + delta);
    if (replicas <= reachOf(view)) return { replicas };
    const cause = sparesOf(view).isLimited ? 'its limits allow no more' : 'no more can be woken';
    throw new Refused(
      'RESOURCE_EXHAUSTED',
      `${keyOf(view.pool)} can reach ${reachOf(view)} devices, not ${replicas}: ${cause}`,
    );
  };
}

export function decrease(delta: number): Resize {
  if (delta >= 0) throw new Refused('INVALID_ARGUMENT', `a decrease must be negative, not ${delta}`);
  return (view) => {
    const replicas = withinBounds(view, targetOf(view) + delta);
    const staying = keptIn(view).filter(({ node, device }) => node ?? isPinned(device)).length;
    if (replicas >= staying) return { replicas };
    throw new Refused(
      'FAILED_PRECONDITION',
      `${keyOf(view.pool)} has ${staying} devices that are active or pinned; a decrease only cancels wakes`,
    );
  };
}

/** Safe to repeat: a device that is on its way out, or parked, lowers the size no further. */
export function release(nodes: NodeReference[]): Resize {
  return (view) => {
    const { pool } = view;
    const members = new Map(view.members.map((member) => [keyOf(member.device), member]));
    const counted = new Set([...keptIn(view), ...unreplacedIn(view)]);
    const named = nodes.map(({ providerID = '', name }) => {
      const member = members.get(deviceOfProviderId(providerID) ?? '');
      if (!member)
        throw new Refused('INVALID_ARGUMENT', `node "${providerID || name}" is not in ${keyOf(pool)}`);
      if (isPinned(member.device)) throw new Refused('FAILED_PRECONDITION', `${nameOf(member)} is pinned`);
      return member;
    });
    const leaving = [...new Set(named)].filter((member) => counted.has(member)).map(nameOf);
    if (leaving.length === 0) return pool.spec;
    return {
      replicas: withinBounds(view, targetOf(view) - leaving.length),
      release: [...(pool.spec.release ?? []), ...leaving],
    };
  };
}

/** Resolves once the pool holds the new size. The size and the devices to park are one write. */
export async function resize(sources: Sources, id: string, decide: Resize): Promise<object> {
  const { client, pools } = sources;
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    const view = groupNamed(sources, id);
    const { replicas, release: names } = decide(view);
    const { metadata } = view.pool;
    const path = pathOf('devicepools', metadata);
    const patch = specPatch(view.pool, { replicas, release: names });
    const written = await ignoring([CONFLICT, NOT_FOUND], client.patch<DevicePool>(path, 'merge', patch));
    const latest = written ?? (await ignoring([NOT_FOUND], client.get<DevicePool>(path)));
    if (!latest) throw new Refused('NOT_FOUND', `${id} has been deleted`);
    pools.remember(latest);
    if (written) return {};
  }
  throw new Refused('ABORTED', `${id} keeps changing; try again`);
}
