import { WorkQueue } from '../kube/work-queue.ts';
import type { Link } from '../dialects/motelet/link.ts';
import type { Logger } from '../telemetry/logger.ts';
import type { VirtualNode } from '../node/virtual-node.ts';
import type { VirtualNodes } from '../node/virtual-nodes.ts';

export interface AskingOptions {
  name: string;
  virtualNodes: VirtualNodes;
  log: Logger;
  /** Undefined if there is nothing to ask. Otherwise it resolves to when to look again, and never rejects. */
  ask: (virtual: VirtualNode, link: Link) => Promise<number> | undefined;
}

/** Puts one question at a time to each device. No answer is awaited, so that a silent device holds up no other. */
export function askingQueue({ name, virtualNodes, log, ask }: AskingOptions): WorkQueue {
  const asking = new WeakSet<Link>();

  async function reconcile(key: string): Promise<void> {
    const virtual = virtualNodes.get(key);
    const link = virtual?.link;
    const asked = link && !asking.has(link) ? ask(virtual, link) : undefined;
    if (!link || !asked) return;
    asking.add(link);
    void asked.then((delayMs) => {
      asking.delete(link);
      queue.addAfter(key, delayMs);
    });
  }

  const queue: WorkQueue = new WorkQueue({ name, concurrency: 16, log, reconcile });
  return queue;
}
