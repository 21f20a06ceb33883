import { ignoring, NOT_FOUND } from '../../kube/errors.ts';
import { keyOf, type KubeObject } from '../../kube/objects.ts';
import { hasStaleOverrides, specPatch } from '../../kube/overrides.ts';
import { pathOf } from '../../kube/paths.ts';
import type { Informer } from '../../kube/informer.ts';
import { WorkQueue } from '../../kube/work-queue.ts';
import type { Fleet } from '../../fleet/fleet.ts';

/** Removes the overrides that a manifest has overruled since. */
export function staleOverrides(fleet: Fleet): WorkQueue {
  const { client, log, term } = fleet;
  const watches = {
    edgedevices: fleet.devices,
    fleetjobs: fleet.fleetJobs,
    devicepools: fleet.pools,
    advertisements: fleet.advertisements,
  };

  async function reconcile(id: string): Promise<void> {
    const [resource, key] = id.split(' ') as [keyof typeof watches, string];
    const object = watches[resource].get(key);
    if (!object || !hasStaleOverrides(object)) return;
    const path = pathOf(resource, object.metadata);
    await ignoring([NOT_FOUND], client.patch(path, 'merge', specPatch(object, {})));
  }

  const queue = new WorkQueue({ name: 'overrides', concurrency: 4, log, reconcile });
  for (const [resource, watched] of Object.entries<Pick<Informer<KubeObject>, 'onChange'>>(watches))
    watched.onChange(
      (object) => object && hasStaleOverrides(object) && queue.add(`${resource} ${keyOf(object)}`),
      term,
    );
  return queue;
}
