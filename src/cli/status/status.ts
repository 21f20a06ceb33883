import { labelsOf, type DeviceEntry } from '../../fleet/store/entry.ts';
import { FleetStore } from '../../fleet/store/fleet-store.ts';
import { summarise } from '../../fleet/summary.ts';
import type { KubeClient } from '../../kube/client.ts';
import { nodeNameOf } from '../../kube/device-nodes.ts';
import { FORBIDDEN, ignoring } from '../../kube/errors.ts';
import { listAll } from '../../kube/list-watch.ts';
import type { Node, Pod } from '../../kube/objects.ts';
import { pathOf, type Resource } from '../../kube/paths.ts';
import { UNFINISHED_PODS } from '../../kube/pod-facts.ts';
import { matchesSelector } from '../../kube/selectors.ts';
import type { EdgeDevice } from '../../resources/edge-device.ts';
import type { FleetJob } from '../../resources/fleet-job.ts';
import { NAMESPACE_KEY } from '../../resources/names.ts';
import type { Peripheral } from '../../resources/peripheral.ts';
import type { LabelSelector } from '../../resources/schema.ts';
import { getNamed, print, withCluster } from '../connect.ts';
import type { ClusterFlags } from '../flags.ts';
import { describeDevice, deviceFacts } from './device-screen.ts';
import { describeFleet, unfinishedJobs } from './fleet-screen.ts';

export interface StatusFlags extends ClusterFlags {
  allNamespaces?: boolean;
  selector?: LabelSelector;
  output?: 'json';
}

/** Undefined if the user may not list them: a tenant need not have rights beyond its namespace. */
async function listed<T>(
  client: KubeClient,
  resource: Resource,
  namespace?: string,
  query?: Record<string, string>,
): Promise<T[] | undefined> {
  return (await ignoring([FORBIDDEN], listAll<T>(client, { path: pathOf(resource, { namespace }), query })))
    ?.items;
}

/** The store's entries for these devices, from one reading of the cluster. */
export async function entriesFor(
  client: KubeClient,
  devices: EdgeDevice[],
  namespace: string | undefined,
): Promise<DeviceEntry[]> {
  const only = devices.length === 1 && devices[0] ? nodeNameOf(devices[0]) : undefined;
  const ofPods = { fieldSelector: `${UNFINISHED_PODS},spec.nodeName${only ? `=${only}` : '!='}` };
  const ofNodes = {
    labelSelector: NAMESPACE_KEY + (namespace ? `=${namespace}` : ''),
    fieldSelector: only ? `metadata.name=${only}` : '',
  };
  const [nodes, pods, peripherals] = await Promise.all([
    listed<Node>(client, 'nodes', undefined, ofNodes),
    listed<Pod>(client, 'pods', undefined, ofPods).then(
      (all) => all ?? listed<Pod>(client, 'pods', namespace, ofPods),
    ),
    listed<Peripheral>(client, 'peripherals', namespace),
  ]);
  if (!nodes) console.error('You may not list Nodes, so their labels, cordons and capacity are left out.');
  if (!pods) console.error('You may not list pods, so their requests are left out.');
  const once = <T>(objects: T[] = []): { onChange(listener: (object: T) => void): void } => ({
    onChange: (listener) => objects.forEach((object) => listener(object)),
  });
  const store = new FleetStore({
    devices: once(devices),
    nodes: once(nodes),
    pods: once(pods),
    peripherals: once(peripherals),
  });
  return store.changesSince(0).changes.flatMap(({ value }) => (value?.device ? (value as DeviceEntry) : []));
}

export function showStatus(name: string | undefined, flags: StatusFlags): Promise<void> {
  if (name && (flags.allNamespaces ?? flags.selector)) throw new Error('give either a name, or -A and -l');
  return withCluster(flags, async (client, own) => {
    if (name) {
      const device = await getNamed<EdgeDevice>(client, 'edgedevices', { namespace: own, name });
      const [entry] = await entriesFor(client, [device], own);
      const facts = deviceFacts(entry as DeviceEntry);
      return print(flags, facts, describeDevice(facts));
    }
    const namespace = flags.allNamespaces ? undefined : own;
    const { items } = await listAll<EdgeDevice>(client, { path: pathOf('edgedevices', { namespace }) });
    const [entries, jobs] = await Promise.all([
      entriesFor(client, items, namespace),
      listed<FleetJob>(client, 'fleetjobs', namespace),
    ]);
    const selected = entries.filter((entry) => matchesSelector(flags.selector ?? {}, labelsOf(entry)));
    const fleet = { namespace, ...summarise(selected), jobs: unfinishedJobs(jobs ?? []) };
    print(flags, fleet, describeFleet(fleet));
  });
}
