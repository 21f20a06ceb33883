import { isSame } from '../../kube/difference.ts';
import { ignoring, NOT_FOUND } from '../../kube/errors.ts';
import { Indexer } from '../../kube/indexer.ts';
import type { KubeObject, Node } from '../../kube/objects.ts';
import { pathOf } from '../../kube/paths.ts';
import { WorkQueue } from '../../kube/work-queue.ts';
import { MANAGED_BY_LABEL, NAMESPACE_KEY, RUNTIME_HANDLER, runtimeClassName } from '../../resources/names.ts';
import type { Logger } from '../../telemetry/logger.ts';
import type { Cluster } from '../cluster.ts';
import { othersNetworkCondition } from '../nodes/node-conditions.ts';
import type { VirtualNodes } from '../../registry/virtual-nodes.ts';

const PREFIX = runtimeClassName('');
const NO_ROUTE = { key: 'node.kubernetes.io/network-unavailable', operator: 'Exists', effect: 'NoSchedule' };

/** The namespace of a device's Node that the cluster's network does not reach. Its pods do not use that network. */
function unroutedIn(node: Node | undefined): string | undefined {
  const isUnrouted = othersNetworkCondition(node?.status)?.status === 'True';
  return isUnrouted ? node?.metadata.labels?.[NAMESPACE_KEY] : undefined;
}

/** Keeps a RuntimeClass for each namespace with devices, which selects and tolerates just their Nodes. */
export function runtimeClasses(
  cluster: Cluster,
  virtualNodes: VirtualNodes,
  log: Logger,
  term: AbortSignal,
): WorkQueue {
  const { client, runtimeClasses: watched } = cluster;
  const unrouted = new Indexer<string>();

  async function reconcile(namespace: string): Promise<void> {
    if (cluster.confinedTo?.includes(namespace) === false) return;
    const name = runtimeClassName(namespace);
    const current: (KubeObject & { scheduling?: object }) | undefined = watched.get(name);
    if (current && current.metadata.labels?.[MANAGED_BY_LABEL] !== 'motelet') return;
    const scheduling = {
      nodeSelector: { [NAMESPACE_KEY]: namespace },
      tolerations: [
        { key: NAMESPACE_KEY, operator: 'Equal', value: namespace, effect: 'NoSchedule' },
        ...(unrouted.get(namespace).size > 0 ? [NO_ROUTE] : []),
      ],
    };
    const path = pathOf('runtimeclasses', { name });
    if (virtualNodes.inNamespace(namespace).size === 0) {
      if (current)
        await ignoring([NOT_FOUND], client.delete(path, { preconditions: { uid: current.metadata.uid } }));
    } else if (!current) {
      const metadata = { name, labels: { [MANAGED_BY_LABEL]: 'motelet' } };
      watched.remember(
        await client.create(pathOf('runtimeclasses'), { metadata, handler: RUNTIME_HANDLER, scheduling }),
      );
    } else if (!isSame(current.scheduling, scheduling)) {
      watched.remember(await client.replace(path, { ...current, scheduling }));
    }
  }

  const queue = new WorkQueue({ name: 'runtime-classes', concurrency: 2, log, reconcile });
  cluster.devices.onChange((current, previous) => {
    if (!current || !previous) queue.add((current ?? previous)?.metadata.namespace ?? '');
  }, term);
  cluster.nodes.onChange((current, previous) => {
    const now = unroutedIn(current);
    const before = unroutedIn(previous);
    if (now === before) return;
    const name = (current ?? previous)?.metadata.name ?? '';
    if (before) unrouted.delete(before, name);
    if (now) unrouted.add(now, name);
    for (const namespace of [before, now]) if (namespace) queue.add(namespace);
  }, term);
  watched.onChange((current, previous) => {
    const name = (current ?? previous)?.metadata.name;
    if (name?.startsWith(PREFIX)) queue.add(name.slice(PREFIX.length));
  }, term);
  return queue;
}
