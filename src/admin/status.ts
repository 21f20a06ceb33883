import { labelsOf, type DeviceEntry } from '../fleet/store/entry.ts';
import { summarise } from '../fleet/summary.ts';
import { listAll } from '../kube/list-watch.ts';
import { pathOf } from '../kube/paths.ts';
import { matchesSelector } from '../kube/selectors.ts';
import type { EdgeDevice } from '../resources/edge-device.ts';
import type { FleetJob } from '../resources/fleet-job.ts';
import type { LabelSelector } from '../resources/schema.ts';
import { entriesFor, listed } from '../views/device-entries.ts';
import { warnIfUnserved } from './unserved.ts';
import { describeDevice, deviceFacts } from '../views/device-screen.ts';
import { describeFleet, unfinishedJobs } from '../views/fleet-screen.ts';
import type { ClusterFlags } from '../command-line/cluster-flags.ts';
import { print } from '../command-line/output.ts';
import { withCluster } from './with-cluster.ts';
import { getNamed } from './named-objects.ts';

export interface StatusFlags extends ClusterFlags {
  allNamespaces?: boolean;
  selector?: LabelSelector;
  output?: 'json';
}

export function showStatus(name: string | undefined, flags: StatusFlags): Promise<void> {
  if (name && (flags.allNamespaces ?? flags.selector)) throw new Error('give either a name, or -A and -l');
  return withCluster(flags, async (client, own) => {
    if (name) {
      const device = await getNamed<EdgeDevice>(client, 'edgedevices', { namespace: own, name });
      await warnIfUnserved(client, [own]);
      const [entry] = await entriesFor(client, [device], own);
      const facts = deviceFacts(entry as DeviceEntry);
      return print(flags, facts, describeDevice(facts));
    }
    const namespace = flags.allNamespaces ? undefined : own;
    const { items } = await listAll<EdgeDevice>(client, { path: pathOf('edgedevices', { namespace }) });
    await warnIfUnserved(
      client,
      items.map(({ metadata }) => metadata.namespace),
    );
    const [entries, jobs] = await Promise.all([
      entriesFor(client, items, namespace),
      listed<FleetJob>(client, 'fleetjobs', namespace),
    ]);
    const selected = entries.filter((entry) => matchesSelector(flags.selector ?? {}, labelsOf(entry)));
    const fleet = { namespace, ...summarise(selected), jobs: unfinishedJobs(jobs ?? []) };
    print(flags, fleet, describeFleet(fleet));
  });
}
