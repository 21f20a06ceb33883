import type { Node } from '../../kube/objects.ts';
import type { WorkQueue } from '../../kube/work-queue.ts';
import type { VirtualNode } from '../../node/virtual-node.ts';
import { TokenBucket } from '../../protocol/token-bucket.ts';
import type { VirtualNodes } from '../../registry/virtual-nodes.ts';
import { claimOn, claimToWrite, kubeletOf } from '../../sharding/claims.ts';
import { pathOf } from '../../kube/paths.ts';
import type { Cluster } from '../cluster.ts';
import { NodeReconciler, type NodeReconcilerOptions } from '../nodes/node-reconciler.ts';
import { StatusWriter } from './status-writer.ts';

const NEWCOMERS = { burst: 100, perSecond: 10 };
const BULK_DELAY_MS = 10_000;

/**
 * Shows each virtual node in the cluster: `NodeReconciler` keeps its Node, and `StatusWriter` its EdgeDevice's
 * status. The two share this one queue, as the claim must be stored before the Node, and the status tells of the Node.
 */
export class EdgeDeviceController {
  readonly #cluster: Cluster;
  readonly #virtualNodes: VirtualNodes;
  readonly #nodes: NodeReconciler;
  readonly #status: StatusWriter;
  readonly #queue: WorkQueue;
  readonly #newcomers = new TokenBucket(NEWCOMERS);
  readonly #firstWriteAt = new WeakMap<VirtualNode, number>();

  constructor(options: NodeReconcilerOptions) {
    const { cluster, virtualNodes } = options;
    this.#cluster = cluster;
    this.#virtualNodes = virtualNodes;
    this.#status = new StatusWriter(cluster, virtualNodes);
    this.#queue = virtualNodes.ownedQueue({
      name: 'nodes',
      concurrency: 16,
      whileClaiming: true,
      reconcile: (virtual) => this.#reconcile(virtual),
      otherwise: (virtual) => virtual && this.#leaveToOwner(virtual),
    });
    this.#nodes = new NodeReconciler(options, {
      now: (virtual) => this.#enqueue(virtual),
      after: ({ key }, delayMs) => this.#queue.addAfter(key, delayMs),
    });
    for (const virtual of virtualNodes.values()) this.#enqueue(virtual);
    virtualNodes.onChange(({ virtual }) => this.#enqueue(virtual));
    this.#nodes.watch();
  }

  run(signal: AbortSignal): Promise<void> {
    return this.#nodes.run(signal, () => this.#queue.run(signal));
  }

  #enqueue(virtual: VirtualNode): void {
    if (virtual.device.status || virtual.presence.state !== 'unseen') this.#queue.add(virtual.key);
    else this.#enqueueNewcomer(virtual);
    this.#nodes.keepLease(virtual);
  }

  /** Devices that are registered in bulk often connect in a moment, and then need not be shown as Pending first. */
  #enqueueNewcomer(virtual: VirtualNode): void {
    const dueAt =
      this.#firstWriteAt.get(virtual) ?? performance.now() + (this.#newcomers.allows() ? 0 : BULK_DELAY_MS);
    this.#firstWriteAt.set(virtual, dueAt);
    if (dueAt > performance.now()) this.#queue.addAfter(virtual.key, dueAt - performance.now());
    else this.#queue.add(virtual.key);
  }

  async #reconcile(virtual: VirtualNode): Promise<void> {
    const { id } = this.#cluster.replicas;
    const before = this.#virtualNodes.nodeOf(virtual);
    const hasClaim = claimToWrite(virtual, id) === id;
    if (before && hasClaim && !(await this.#confirmClaim(virtual, before))) return;
    const node = await this.#nodes.reconcile(virtual, hasClaim);
    await this.#status.write(virtual, node);
  }

  /** Before it takes a Node from another replica, it has the API server's word that the device is its own. */
  async #confirmClaim(virtual: VirtualNode, node: Node): Promise<boolean> {
    const { client, devices, replicas } = this.#cluster;
    if (claimOn(virtual.device) !== replicas.id) await this.#status.write(virtual, node);
    else if (kubeletOf(node) !== replicas.id)
      devices.remember(await client.get(pathOf('edgedevices', virtual.device.metadata)));
    return claimOn(virtual.device) === replicas.id;
  }

  /** Any replica may turn a device away, so any may write that. */
  #leaveToOwner(virtual: VirtualNode): Promise<void> {
    this.#nodes.forget(virtual);
    return this.#status.writeRefusal(virtual);
  }
}
