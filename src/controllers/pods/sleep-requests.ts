import type { WorkQueue } from '../../kube/work-queue.ts';
import type { VirtualNode } from '../../node/virtual-node.ts';
import type { VirtualNodes } from '../../registry/virtual-nodes.ts';

const LOOK_AGAIN_MS = 50;

/** Tells a device that would like to sleep when no work is waiting for it, so that none is cut short. */
export function sleepRequests(
  virtualNodes: VirtualNodes,
  hasWork: (virtual: VirtualNode) => boolean,
): WorkQueue {
  function reconcile(virtual: VirtualNode, key: string): void {
    if (!virtual.session?.sleep?.isRequested) return;
    const isWaking = virtual.device.status?.pool?.state === 'Waking';
    if (isWaking || virtual.session.openStreams > 0 || hasWork(virtual)) queue.addAfter(key, LOOK_AGAIN_MS);
    else virtual.session.sleep.allow();
  }

  const queue: WorkQueue = virtualNodes.ownedQueue({
    name: 'sleep',
    concurrency: 1,
    whileFenced: true,
    reconcile,
  });
  virtualNodes.onChange(
    ({ virtual }) => virtual.session?.sleep?.isRequested && queue.addAfter(virtual.key, LOOK_AGAIN_MS),
  );
  return queue;
}
