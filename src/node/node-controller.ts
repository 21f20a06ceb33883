import { ownerOf } from '../kube/device-nodes.ts';
import { isSame } from '../kube/difference.ts';
import { ignoring, NOT_FOUND } from '../kube/errors.ts';
import { subjectOf } from '../kube/events.ts';
import { timestamp, type Node } from '../kube/objects.ts';
import { pathOf } from '../kube/paths.ts';
import { WorkQueue } from '../kube/work-queue.ts';
import type { Advice, EdgeDevice } from '../resources/edge-device.ts';
import type { Logger } from '../telemetry/logger.ts';
import { NEVER_CONNECTED } from './advice.ts';
import type { Cluster } from './cluster.ts';
import { deviceStatus } from './device-status.ts';
import { Leases } from './leases.ts';
import type { KubeletInfo } from './node-status.ts';
import { NodeWriter } from './node-writer.ts';
import type { VirtualNode } from './virtual-node.ts';
import type { VirtualNodes } from './virtual-nodes.ts';

export interface NodeControllerOptions {
  cluster: Cluster;
  virtualNodes: VirtualNodes;
  kubelet: KubeletInfo;
  leaseIntervalMs: number;
  log: Logger;
}

/** Shows each virtual node in the cluster: its Node, Lease and Events, and its EdgeDevice's status. */
export class NodeController {
  readonly #cluster: Cluster;
  readonly #virtualNodes: VirtualNodes;
  readonly #writer: NodeWriter;
  readonly #leases: Leases;
  readonly #queue: WorkQueue;

  constructor({ cluster, virtualNodes, kubelet, leaseIntervalMs, log }: NodeControllerOptions) {
    this.#cluster = cluster;
    this.#virtualNodes = virtualNodes;
    this.#writer = new NodeWriter(cluster.client, cluster.nodes, kubelet);
    this.#queue = new WorkQueue({
      name: 'nodes',
      concurrency: 16,
      log,
      reconcile: (key) => this.#reconcile(key),
    });
    this.#leases = new Leases({
      client: cluster.client,
      log,
      intervalMs: leaseIntervalMs,
      liveNode: (name) => (virtualNodes.behind(name)?.isPresent ? cluster.nodes.get(name) : undefined),
    });
    for (const virtual of virtualNodes.values()) this.#touch(virtual);
    virtualNodes.changes$.subscribe(({ virtual }) => this.#touch(virtual));
    cluster.nodes.onChange((current, previous) => {
      for (const virtual of virtualNodes.wanting((current ?? previous)?.metadata.name ?? '')) {
        if (!current && previous && ownerOf(previous) === virtual.key)
          this.#writer.noteDeleted(virtual, previous);
        this.#touch(virtual);
      }
    });
  }

  async run(signal: AbortSignal): Promise<void> {
    await Promise.all([this.#leases.run(signal), this.#queue.run(signal)]);
  }

  #touch(virtual: VirtualNode): void {
    this.#queue.add(virtual.key);
    this.#leases.keep(virtual.nodeName);
  }

  async #reconcile(key: string): Promise<void> {
    const virtual = this.#virtualNodes.get(key);
    if (!virtual) return;
    const node = await this.#writer.sync(virtual, this.#virtualNodes.mayCreateNode(virtual));
    if (node) this.#recordEvents(virtual, node);
    await this.#writeDeviceStatus(virtual, node);
  }

  #recordEvents(virtual: VirtualNode, { metadata: { name, uid } }: Node): void {
    for (const event of virtual.pendingEvents.splice(0)) {
      this.#cluster.events.record({ apiVersion: 'v1', kind: 'Node', name, uid }, event);
    }
  }

  async #writeDeviceStatus(virtual: VirtualNode, node: Node | undefined): Promise<void> {
    const { device } = virtual;
    const status = deviceStatus(virtual, node, this.#virtualNodes.standing(virtual));
    const { traffic, connection: link } = virtual;
    const isWorthAWrite =
      !isSame(status, device.status) || traffic.isWorthShowing(link, status.connection?.bytes);
    traffic.hasWorked = false;
    if (!isWorthAWrite) return;
    // The counts go along with any write, and never cause one on an idle link.
    if (virtual.presence.state !== 'unseen')
      status.connection = { ...status.connection, bytes: { ...traffic.with(link), time: timestamp() } };
    const write = this.#cluster.client.replace<EdgeDevice>(pathOf('edgedevices', device.metadata, 'status'), {
      ...device,
      status,
    });
    const written = await ignoring([NOT_FOUND], write);
    if (!written) return;
    this.#cluster.devices.remember(written);
    this.#recordAdvice(virtual, status.advice ?? [], device.status?.advice ?? []);
  }

  #recordAdvice(virtual: VirtualNode, advice: Advice[], earlier: Advice[]): void {
    for (const { reason, problem, action } of advice) {
      // Every new device begins so.
      const isNews = reason !== NEVER_CONNECTED && !earlier.some((each) => each.problem === problem);
      if (isNews && virtual.spendEvent())
        this.#cluster.events.record(subjectOf('EdgeDevice', virtual.device), {
          type: 'Warning',
          reason,
          message: `${problem}. To do: ${action}`,
        });
    }
  }
}
