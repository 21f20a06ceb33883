import type { DeviceEntry } from '../fleet/store/entry.ts';
import { FleetStore } from '../fleet/store/fleet-store.ts';
import type { KubeClient } from '../kube/client.ts';
import { nodeNameOf } from '../kube/device-nodes.ts';
import { FORBIDDEN, ignoring } from '../kube/errors.ts';
import { listAll } from '../kube/list-watch.ts';
import type { Node, Pod } from '../kube/objects.ts';
import { pathOf, type Resource } from '../kube/paths.ts';
import { UNFINISHED_PODS } from '../kube/pod-facts.ts';
import type { EdgeDevice } from '../resources/edge-device.ts';
import { NAMESPACE_KEY } from '../resources/names.ts';
import type { Peripheral } from '../resources/peripheral.ts';

/** Undefined if the user may not list them: a tenant need not have permissions beyond its namespace. */
export async function listed<T>(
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
