import type { Records } from '../identity/records.ts';
import type { KubeClient } from '../kube/client.ts';
import { isNodeOf } from '../kube/device-nodes.ts';
import type { EventRecorder } from '../kube/events.ts';
import type { KubeObject, Node, Pod } from '../kube/objects.ts';
import { pathOf, type Resource } from '../kube/paths.ts';
import type { PoolMembers } from '../kube/pool-members.ts';
import { cloudFieldsOf } from '../kube/real-nodes.ts';
import type { Replicas } from '../sharding/replicas.ts';
import { Informer } from '../kube/informer.ts';
import type { Advertisement } from '../resources/advertisement.ts';
import type { DevicePool } from '../resources/device-pool.ts';
import type { EdgeDevice } from '../resources/edge-device.ts';
import type { FleetJob } from '../resources/fleet-job.ts';
import type { JoinToken } from '../resources/join-token.ts';
import type { Peripheral } from '../resources/peripheral.ts';
import type { Logger } from '../telemetry/logger.ts';

/** The gateway's one watch of each kind. */
export type Informers = {
  devices: Informer<EdgeDevice>;
  tokens: Informer<JoinToken>;
  peripherals: Informer<Peripheral>;
  fleetJobs: Informer<FleetJob>;
  pools: Informer<DevicePool>;
  advertisements: Informer<Advertisement>;
  nodes: Informer<Node>;
  /** Those that are bound to a node. */
  pods: Informer<Pod>;
  namespaces: Informer<KubeObject>;
  runtimeClasses: Informer<KubeObject & { handler?: string }>;
};

/** The cluster as a controller sees it: watches to read from, and a client to write with. */
export interface Cluster extends Informers {
  client: KubeClient;
  events: EventRecorder;
  replicas: Replicas;
  records: Records;
  poolMembers: PoolMembers;
  /** The only namespaces that it serves, if it does not serve all. */
  confinedTo: string[] | undefined;
  /** Resolves once every watch has all that happened before the call. */
  catchUp: () => Promise<void>;
}

/** Of another's Node we need to know only what it has taken, and where it is. */
function nameAndAddresses(node: Node): Node {
  const { metadata, spec, status } = node;
  return {
    metadata,
    spec: { ...cloudFieldsOf(node), podCIDRs: spec.podCIDRs },
    status: { addresses: status?.addresses },
  };
}

export function createInformers(
  client: KubeClient,
  log: Logger,
  namespaces: string[] | undefined,
): Informers {
  const namespaced = <T extends KubeObject>(
    resource: Resource,
    query?: Record<string, string>,
  ): Informer<T> => new Informer(client, log, { path: pathOf(resource), query, namespaces });
  return {
    devices: namespaced('edgedevices'),
    tokens: namespaced('jointokens'),
    peripherals: namespaced('peripherals'),
    fleetJobs: namespaced('fleetjobs'),
    pools: namespaced('devicepools'),
    advertisements: namespaced('advertisements'),
    nodes: new Informer<Node>(client, log, {
      path: pathOf('nodes'),
      trim: (node) => (isNodeOf(namespaces, node) ? node : nameAndAddresses(node)),
    }),
    pods: namespaced('pods', { fieldSelector: 'spec.nodeName!=' }),
    namespaces: new Informer(client, log, { path: pathOf('namespaces') }),
    runtimeClasses: new Informer(client, log, { path: pathOf('runtimeclasses') }),
  };
}
