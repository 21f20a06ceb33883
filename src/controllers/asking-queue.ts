import type { WorkQueue } from '../kube/work-queue.ts';
import type { VirtualNode } from '../node/virtual-node.ts';
import type { VirtualNodes } from '../registry/virtual-nodes.ts';
import type { DeviceSession } from '../session/device-session.ts';
import type { OwnershipRule } from '../sharding/ownership.ts';

export interface AskingOptions extends Pick<OwnershipRule, 'whileClaiming'> {
  name: string;
  virtualNodes: VirtualNodes;

  /** Undefined if there is nothing to ask. Otherwise it resolves to when to look again, and never rejects. */
  ask: (virtual: VirtualNode, session: DeviceSession) => Promise<number> | undefined;
}

/** Puts one question at a time to each device. No answer is awaited, so that a silent device holds up no other. */
export function askingQueue({ name, virtualNodes, whileClaiming, ask }: AskingOptions): WorkQueue {
  const asking = new WeakSet<DeviceSession>();

  function reconcile(virtual: VirtualNode): void {
    const { key, session } = virtual;
    const asked = session && !asking.has(session) ? ask(virtual, session) : undefined;
    if (!session || !asked) return;
    asking.add(session);
    void asked.then((delayMs) => {
      asking.delete(session);
      queue.addAfter(key, delayMs);
    });
  }

  const queue: WorkQueue = virtualNodes.ownedQueue({
    name,
    concurrency: 16,
    whileClaiming,
    whileFenced: true,
    reconcile,
  });
  return queue;
}
