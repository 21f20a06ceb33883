import { WorkQueue } from '../../kube/work-queue.ts';
import type { VirtualNode } from '../../node/virtual-node.ts';
import type { VirtualNodes } from '../../node/virtual-nodes.ts';
import type { Logger } from '../../telemetry/logger.ts';

const LOOK_AGAIN_MS = 50;

/** Tells a device that would like to sleep when no work is waiting for it, so that none is cut short. */
export function sleepRequests(
  virtualNodes: VirtualNodes,
  hasWork: (virtual: VirtualNode) => boolean,
  log: Logger,
): WorkQueue {
  async function reconcile(key: string): Promise<void> {
    const virtual = virtualNodes.get(key);
    if (!virtual?.session?.sleep?.isRequested) return;
    const isWaking = virtual.device.status?.pool?.state === 'Waking';
    if (!virtual.isHeld || isWaking || virtual.session.openStreams > 0 || hasWork(virtual))
      queue.addAfter(key, LOOK_AGAIN_MS);
    else virtual.session.sleep.allow();
  }

  const queue: WorkQueue = new WorkQueue({ name: 'sleep', concurrency: 1, log, reconcile });
  virtualNodes.changes$.subscribe(
    ({ virtual }) => virtual.session?.sleep?.isRequested && queue.addAfter(virtual.key, LOOK_AGAIN_MS),
  );
  return queue;
}
