import { nodeNameOf, ownerOf } from '../../kube/device-nodes.ts';
import { ignoring, NOT_FOUND } from '../../kube/errors.ts';
import { pathOf } from '../../kube/paths.ts';
import { WorkQueue } from '../../kube/work-queue.ts';
import type { EdgeDevice } from '../../resources/edge-device.ts';
import { isParked } from '../../resources/pool-member.ts';
import type { Logger } from '../../telemetry/logger.ts';
import type { Cluster } from '../cluster.ts';
import { leasePath } from '../leases/leases.ts';
import { releaseNode } from './node-writer.ts';
import type { VirtualNodes } from '../../registry/virtual-nodes.ts';

export interface AbandonedNodesOptions {
  cluster: Cluster;
  virtualNodes: VirtualNodes;
  log: Logger;
  /** Ends its listening. */
  term: AbortSignal;
  /** Ends and deletes the pods that are bound to the Node. */
  removePods: (nodeName: string, why: string) => Promise<void>;
}

/** Removes our Nodes whose EdgeDevice is gone or parked, also if that happened while no gateway ran. */
export function abandonedNodes({
  cluster,
  virtualNodes,
  log,
  term,
  removePods,
}: AbandonedNodesOptions): WorkQueue {
  const { client, nodes } = cluster;

  function isWanted(name: string): boolean {
    const virtual = virtualNodes.behind(name);
    return virtual !== undefined && !isParked(virtual.device);
  }

  async function reconcile(name: string): Promise<void> {
    const node = nodes.get(name);
    const owner = node && ownerOf(node);
    if (!node || !owner || isWanted(name)) return;
    // This cannot be undone, so the watch's word is not enough.
    const [namespace, deviceName] = owner.split('/');
    const path = pathOf('edgedevices', { namespace, name: deviceName });
    const device = await ignoring([NOT_FOUND], client.get<EdgeDevice>(path));
    const isStillIts = device && nodeNameOf(device) === name;
    if (isStillIts && !isParked(device)) return queue.addAfter(name, 5000);
    if (!node.metadata.deletionTimestamp) {
      // Our finalizer keeps it, and with it the record that the rest is yet to be done.
      const preconditions = { uid: node.metadata.uid };
      await ignoring([NOT_FOUND], client.delete(pathOf('nodes', { name }), { preconditions }));
    }
    await removePods(name, isStillIts ? 'its device was parked' : 'its EdgeDevice was deleted');
    await ignoring([NOT_FOUND], client.delete(leasePath(name)));
    const deleting = nodes.get(name);
    if (deleting?.metadata.deletionTimestamp) await releaseNode(client, deleting);
  }

  const queue: WorkQueue = new WorkQueue({ name: 'abandoned-nodes', concurrency: 8, log, reconcile });
  nodes.onChange((node) => node && !isWanted(node.metadata.name) && queue.add(node.metadata.name), term);
  cluster.devices.onChange(
    (device, previous) => (!device || isParked(device)) && previous && queue.add(nodeNameOf(previous)),
    term,
  );
  return queue;
}
