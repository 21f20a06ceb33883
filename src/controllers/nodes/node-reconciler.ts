import { ownerOf } from '../../kube/device-nodes.ts';
import type { Node } from '../../kube/objects.ts';
import type { VirtualNode } from '../../node/virtual-node.ts';
import type { VirtualNodes } from '../../registry/virtual-nodes.ts';
import { isParkedState } from '../../resources/pool-member.ts';
import { isOwnedOrClaiming } from '../../sharding/ownership.ts';
import type { Logger } from '../../telemetry/logger.ts';
import type { Cluster } from '../cluster.ts';
import { Leases } from '../leases/leases.ts';
import { RangeSharing } from '../node-ranges/range-sharing.ts';
import { isAwake } from '../standby/standby.ts';
import { KubeletVersion } from './kubelet-version.ts';
import { msUntilUnknown, needsLease } from './node-conditions.ts';
import type { KubeletInfo } from './node-status.ts';
import { NodeWriter } from './node-writer.ts';
import { poolStateOf } from './pool-status.ts';

/** Most of a dead replica's devices are back by then, and their Nodes are written only once. */
const RETURN_MS = 10_000;

export interface NodeReconcilerOptions {
  cluster: Cluster;
  virtualNodes: VirtualNodes;
  kubelet: Omit<KubeletInfo, 'version'>;
  /** Motelet's version. */
  release: string;
  leaseIntervalMs: number;
  /** Whether it has pods whose logs a gateway serves without the device. */
  hasGatewayLogs: (virtual: VirtualNode) => boolean;
  log: Logger;
}

/** Asks for another call of `reconcile`. */
export interface Requeue {
  now(virtual: VirtualNode): void;
  after(virtual: VirtualNode, delayMs: number): void;
}

/** Keeps each virtual node's Node, with its Lease and its Events. The EdgeDevice controller calls it. */
export class NodeReconciler {
  readonly #options: NodeReconcilerOptions;
  readonly #requeue: Requeue;
  readonly #writer: NodeWriter;
  readonly #leases: Leases;
  readonly #ranges: RangeSharing;
  readonly #version: KubeletVersion;
  readonly #awaitedSince = new WeakMap<VirtualNode, number>();

  constructor(options: NodeReconcilerOptions, requeue: Requeue) {
    const { cluster, virtualNodes, kubelet, release, log } = options;
    const { client, nodes } = cluster;
    this.#options = options;
    this.#requeue = requeue;
    const changed = (): void => {
      for (const virtual of virtualNodes.values()) requeue.now(virtual);
    };
    this.#version = new KubeletVersion({ client, release, changed, log });
    this.#ranges = new RangeSharing(cluster, log);
    const kubeletInfo = (): KubeletInfo => ({ ...kubelet, version: this.#version.current });
    this.#writer = new NodeWriter(client, nodes, kubeletInfo, this.#ranges);
    this.#leases = new Leases({
      client,
      log,
      intervalMs: options.leaseIntervalMs,
      // Also while this replica is fenced, as a Lease that is renewed twice harms nobody.
      liveNode(name) {
        const virtual = virtualNodes.behind(name);
        const node = nodes.get(name);
        return virtual && isOwnedOrClaiming(virtual.ownership) && needsLease(virtual, node?.status)
          ? node
          : undefined;
      },
    });
  }

  /** Requeues a device for each Node there is, and then for each change of one. */
  watch(): void {
    const { cluster, virtualNodes } = this.#options;
    cluster.nodes.onChange((current, previous) => {
      for (const virtual of virtualNodes.wanting((current ?? previous)?.metadata.name ?? '')) {
        if (!current && previous && ownerOf(previous) === virtual.key)
          this.#writer.noteDeleted(virtual, previous);
        if (current) this.#writer.noteDeleted(virtual, undefined);
        this.#requeue.now(virtual);
      }
    });
  }

  /** Calls `runQueue` once it knows the version to show on Nodes. Leases are renewed before that. */
  async run(signal: AbortSignal, runQueue: () => Promise<void>): Promise<void> {
    await Promise.all([
      this.#leases.run(signal),
      this.#ranges.run(signal),
      this.#version.refresh(signal).then(() => Promise.all([this.#version.run(signal), runQueue()])),
    ]);
  }

  keepLease({ nodeName, device }: VirtualNode): void {
    this.#leases.keep(nodeName, !device.status?.connection?.since);
  }

  /** Resolves to the Node, if the device has one. With `hasClaim`, this replica becomes its kubelet. */
  async reconcile(virtual: VirtualNode, hasClaim: boolean): Promise<Node | undefined> {
    const node = await this.#sync(virtual, this.#standsIn(virtual, hasClaim) || hasClaim);
    if (!node) return undefined;
    const { name, uid } = node.metadata;
    for (const event of virtual.takeEvents())
      this.#options.cluster.events.record({ apiVersion: 'v1', kind: 'Node', name, uid }, event);
    const leftMs = msUntilUnknown(node.status) ?? 0;
    if (leftMs > 0) this.#requeue.after(virtual, leftMs + 1);
    return node;
  }

  /** For a device that is another replica's. */
  forget(virtual: VirtualNode): void {
    this.#awaitedSince.delete(virtual);
    virtual.takeEvents();
  }

  /** Whether to serve the Node of a device that is slow to return from a dead replica, though that one's claim stays. */
  #standsIn(virtual: VirtualNode, hasClaim: boolean): boolean {
    if (hasClaim || !this.#options.hasGatewayLogs(virtual)) {
      this.#awaitedSince.delete(virtual);
      return false;
    }
    const since = this.#awaitedSince.get(virtual) ?? performance.now();
    this.#awaitedSince.set(virtual, since);
    const leftMs = since + RETURN_MS - performance.now();
    if (leftMs > 0) this.#requeue.after(virtual, leftMs + 1);
    return leftMs <= 0;
  }

  async #sync(virtual: VirtualNode, publishes: boolean): Promise<Node | undefined> {
    const { virtualNodes } = this.#options;
    const state = poolStateOf(virtual, virtualNodes.nodeOf(virtual));
    // The Node that it had carries the autoscaler's taints.
    if (state === 'Waking' || isParkedState(state)) this.#writer.noteDeleted(virtual, undefined);
    if (isParkedState(state)) {
      // There is no Node to record them on.
      virtual.takeEvents();
      return undefined;
    }
    const isDue = state === 'Waking' ? isAwake(virtual) : state !== 'Parking';
    return this.#writer.sync(virtual, isDue && virtualNodes.mayCreateNode(virtual), publishes);
  }
}
