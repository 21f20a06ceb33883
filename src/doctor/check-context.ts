import type { KubeClient } from '../kube/client.ts';
import { isDeviceNode, ownerOf } from '../kube/device-nodes.ts';
import { listAll } from '../kube/list-watch.ts';
import type { Node, Pod } from '../kube/objects.ts';
import { pathOf } from '../kube/paths.ts';
import { findReplicas, type Replica } from '../sharding/find-replicas.ts';
import { controllerManagerFlags, type ComponentFlags } from './component-flags.ts';
import type { Finding } from './finding.ts';
import { listWorkloads, type Workload } from './workloads.ts';
import type { ClusterFlags } from '../command-line/cluster-flags.ts';

export interface Account {
  namespace?: string;
  name: string;
}

export interface DoctorFlags extends ClusterFlags {
  gatewayNamespace: string;
  serviceAccount?: Account;
  namespaces?: string[];
  timeout: number;
  output?: 'json';
}

/** What the checks share. Each lookup is made once, and its failure is that of every check that needs it. */
export interface CheckContext {
  client: KubeClient;
  flags: DoctorFlags;
  /** All of the cluster's. */
  nodes: () => Promise<Node[]>;
  deviceNodes: () => Promise<Node[]>;
  /** Those that are no device's. */
  realNodes: () => Promise<Node[]>;
  workloads: () => Promise<Workload[]>;
  pendingPods: () => Promise<Pod[]>;
  replicas: () => Promise<Replica[]>;
  /** Undefined where it is no pod that we may see, as in a managed cluster. */
  controllerManager: () => Promise<ComponentFlags | undefined>;
}

/** Only reads, and gives at least one finding. A rejection means that the check could not be made. */
export type Check = (context: CheckContext) => Promise<Finding[]>;

function once<T>(look: () => Promise<T>): () => Promise<T> {
  let result: Promise<T> | undefined;
  return () => (result ??= look());
}

/** A large fleet's Nodes are mostly what no check reads. */
function slim({ metadata, spec, status }: Node): Node {
  return {
    metadata: { ...metadata, managedFields: undefined },
    spec,
    status: { ...status, images: undefined },
  };
}

export function checkContextOf(client: KubeClient, flags: DoctorFlags): CheckContext {
  const nodes = once(async () => (await listAll(client, { path: pathOf('nodes') }, slim)).items);
  const isInScope = (node: Node): boolean =>
    ownerOf(node)?.startsWith(flags.namespace ? `${flags.namespace}/` : '') ?? false;
  const pending = { path: pathOf('pods'), query: { fieldSelector: 'status.phase=Pending' } };
  return {
    client,
    flags,
    nodes,
    deviceNodes: once(async () => (await nodes()).filter(isInScope)),
    realNodes: once(async () => (await nodes()).filter((node) => !isDeviceNode(node))),
    workloads: once(() => listWorkloads(client)),
    pendingPods: once(async () => (await listAll<Pod>(client, pending)).items),
    replicas: once(() => findReplicas(client, flags.gatewayNamespace)),
    controllerManager: once(() => controllerManagerFlags(client)),
  };
}
