import { WorkQueue } from '../kube/work-queue.ts';
import type { Logger } from '../telemetry/logger.ts';
import type { VirtualNode } from '../node/virtual-node.ts';
import type { VirtualNodes } from '../node/virtual-nodes.ts';
import type { DeviceSession } from '../session/device-session.ts';

export interface AskingOptions {
  name: string;
  virtualNodes: VirtualNodes;
  log: Logger;
  /** Undefined if there is nothing to ask. Otherwise it resolves to when to look again, and never rejects. */
  ask: (virtual: VirtualNode, session: DeviceSession) => Promise<number> | undefined;
}

/** Puts one question at a time to each device. No answer is awaited, so that a silent device holds up no other. */
export function askingQueue({ name, virtualNodes, log, ask }: AskingOptions): WorkQueue {
  const asking = new WeakSet<DeviceSession>();

  async function reconcile(key: string): Promise<void> {
    const virtual = virtualNodes.get(key);
    const session = virtual?.session;
    const asked = session && !asking.has(session) ? ask(virtual, session) : undefined;
    if (!session || !asked) return;
    asking.add(session);
    void asked.then((delayMs) => {
      asking.delete(session);
      queue.addAfter(key, delayMs);
    });
  }

  const queue: WorkQueue = new WorkQueue({ name, concurrency: 16, log, reconcile });
  return queue;
}
