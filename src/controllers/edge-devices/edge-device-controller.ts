import { ownerOf } from '../../kube/device-nodes.ts';
import { storeDeviceStatus } from '../../kube/device-status.ts';
import { isSame } from '../../kube/difference.ts';
import { subjectOf } from '../../kube/events.ts';
import { timestamp, type Node } from '../../kube/objects.ts';
import { pathOf } from '../../kube/paths.ts';
import { WorkQueue } from '../../kube/work-queue.ts';
import { TokenBucket } from '../../protocol/token-bucket.ts';
import type { Advice } from '../../resources/edge-device.ts';
import { isParkedState } from '../../resources/pool-member.ts';
import type { Logger } from '../../telemetry/logger.ts';
import { NEVER_CONNECTED } from './advice.ts';
import type { Cluster } from '../cluster.ts';
import { claimOn, kubeletOf } from '../../sharding/ownership.ts';
import { deviceStatus } from './device-status.ts';
import { KubeletVersion } from '../nodes/kubelet-version.ts';
import { Leases } from '../leases/leases.ts';
import { msUntilUnknown, needsLease } from '../nodes/node-conditions.ts';
import type { KubeletInfo } from '../nodes/node-status.ts';
import { NodeWriter } from '../nodes/node-writer.ts';
import { poolStateOf } from '../nodes/pool-status.ts';
import { RangeSharing } from '../node-ranges/range-sharing.ts';
import { isAwake } from '../standby/standby.ts';
import type { VirtualNode } from '../../node/virtual-node.ts';
import type { VirtualNodes } from '../../node/virtual-nodes.ts';

const NEWCOMERS = { burst: 100, perSecond: 10 };
const BULK_PATIENCE_MS = 10_000;
/** Most of a dead replica's devices are back by then, and their Nodes are written only once. */
const RETURN_MS = 10_000;

export interface NodeControllerOptions {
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

/** Shows each virtual node in the cluster: its Node, Lease and Events, and its EdgeDevice's status. */
export class NodeController {
  readonly #cluster: Cluster;
  readonly #virtualNodes: VirtualNodes;
  readonly #writer: NodeWriter;
  readonly #leases: Leases;
  readonly #ranges: RangeSharing;
  readonly #version: KubeletVersion;
  readonly #queue: WorkQueue;
  readonly #newcomers = new TokenBucket(NEWCOMERS);
  readonly #introductions = new WeakMap<VirtualNode, number>();
  readonly #awaitedSince = new WeakMap<VirtualNode, number>();
  readonly #hasGatewayLogs: NodeControllerOptions['hasGatewayLogs'];

  constructor({
    cluster,
    virtualNodes,
    kubelet,
    release,
    leaseIntervalMs,
    hasGatewayLogs,
    log,
  }: NodeControllerOptions) {
    this.#hasGatewayLogs = hasGatewayLogs;
    this.#cluster = cluster;
    this.#virtualNodes = virtualNodes;
    const touchAll = (): void => {
      for (const virtual of virtualNodes.values()) this.#touch(virtual);
    };
    this.#version = new KubeletVersion({ client: cluster.client, release, changed: touchAll, log });
    this.#ranges = new RangeSharing(cluster, log);
    const kubeletInfo = (): KubeletInfo => ({ ...kubelet, version: this.#version.current });
    this.#writer = new NodeWriter(cluster.client, cluster.nodes, kubeletInfo, this.#ranges);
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
      liveNode(name) {
        const virtual = virtualNodes.behind(name);
        const node = cluster.nodes.get(name);
        return (virtual?.isHeld || virtual?.isUnclaimed) && needsLease(virtual, node?.status)
          ? node
          : undefined;
      },
    });
    touchAll();
    virtualNodes.changes$.subscribe(({ virtual }) => this.#touch(virtual));
    cluster.nodes.onChange((current, previous) => {
      for (const virtual of virtualNodes.wanting((current ?? previous)?.metadata.name ?? '')) {
        if (!current && previous && ownerOf(previous) === virtual.key)
          this.#writer.noteDeleted(virtual, previous);
        if (current) this.#writer.noteDeleted(virtual, undefined);
        this.#touch(virtual);
      }
    });
  }

  async run(signal: AbortSignal): Promise<void> {
    await Promise.all([
      this.#leases.run(signal),
      this.#ranges.run(signal),
      this.#version
        .refresh(signal)
        .then(() => Promise.all([this.#version.run(signal), this.#queue.run(signal)])),
    ]);
  }

  #touch(virtual: VirtualNode): void {
    if (virtual.device.status || virtual.presence.state !== 'unseen') this.#queue.add(virtual.key);
    else this.#introduce(virtual);
    this.#leases.keep(virtual.nodeName, !virtual.device.status?.connection?.since);
  }

  /** Devices that are registered in bulk often connect in a moment, and then need not be shown as Pending first. */
  #introduce(virtual: VirtualNode): void {
    const dueAt =
      this.#introductions.get(virtual) ??
      performance.now() + (this.#newcomers.allows() ? 0 : BULK_PATIENCE_MS);
    this.#introductions.set(virtual, dueAt);
    if (dueAt > performance.now()) this.#queue.addAfter(virtual.key, dueAt - performance.now());
    else this.#queue.add(virtual.key);
  }

  async #reconcile(key: string): Promise<void> {
    const virtual = this.#virtualNodes.get(key);
    if (!virtual) return;
    if (!virtual.isHeld) this.#awaitedSince.delete(virtual);
    if (!virtual.isHeld && !virtual.isUnclaimed) return this.#writeRefusal(virtual);
    const before = this.#virtualNodes.nodeOf(virtual);
    // The leader leaves a dead replica's claim on a device that is about to connect somewhere.
    const isOurs = this.#claimFor(virtual) === this.#cluster.replicas.id;
    if (before && isOurs && !(await this.#mayPublish(virtual, before))) return;
    const node = await this.#syncNode(virtual, this.#standsIn(virtual, isOurs) || isOurs);
    if (node) this.#recordEvents(virtual, node);
    const leftMs = msUntilUnknown(node?.status) ?? 0;
    if (leftMs > 0) this.#queue.addAfter(key, leftMs + 1);
    if (virtual.isHeld || virtual.isUnclaimed) await this.#writeDeviceStatus(virtual, node);
  }

  /** Whether to serve the Node of a device that is slow to return from a dead replica, though that one's claim stays. */
  #standsIn(virtual: VirtualNode, isOurs: boolean): boolean {
    if (isOurs || !this.#hasGatewayLogs(virtual)) {
      this.#awaitedSince.delete(virtual);
      return false;
    }
    const since = this.#awaitedSince.get(virtual) ?? performance.now();
    this.#awaitedSince.set(virtual, since);
    const leftMs = since + RETURN_MS - performance.now();
    if (leftMs > 0) this.#queue.addAfter(virtual.key, leftMs + 1);
    return leftMs <= 0;
  }

  async #syncNode(virtual: VirtualNode, publishes: boolean): Promise<Node | undefined> {
    const state = poolStateOf(virtual, this.#virtualNodes.nodeOf(virtual));
    // The Node that it had carries the autoscaler's taints.
    if (state === 'Waking' || isParkedState(state)) this.#writer.noteDeleted(virtual, undefined);
    if (isParkedState(state)) {
      virtual.notices.pendingEvents.length = 0;
      return undefined;
    }
    const isDue = state === 'Waking' ? isAwake(virtual) : state !== 'Parking';
    return this.#writer.sync(virtual, isDue && this.#virtualNodes.mayCreateNode(virtual), publishes);
  }

  #claimFor({ device, presence, isUnclaimed, isHeld, isAsleep }: VirtualNode): string | undefined {
    return isUnclaimed || (isHeld && (isAsleep || presence.state !== 'away'))
      ? this.#cluster.replicas.id
      : claimOn(device);
  }

  /** Before it takes a Node from another replica, it has the API server's word that the device is its own. */
  async #mayPublish(virtual: VirtualNode, node: Node): Promise<boolean> {
    const { client, devices, replicas } = this.#cluster;
    if (claimOn(virtual.device) !== replicas.id) await this.#writeDeviceStatus(virtual, node);
    else if (kubeletOf(node) !== replicas.id)
      devices.remember(await client.get(pathOf('edgedevices', virtual.device.metadata)));
    return claimOn(virtual.device) === replicas.id;
  }

  async #writeRefusal({ device, notices: { lastRefusal, pendingEvents } }: VirtualNode): Promise<void> {
    pendingEvents.length = 0;
    if ((lastRefusal?.time ?? '') > (device.status?.connection?.lastRefusal?.time ?? ''))
      await storeDeviceStatus(this.#cluster, device, {
        ...device.status,
        connection: { ...device.status?.connection, lastRefusal },
      });
  }

  #recordEvents(virtual: VirtualNode, { metadata: { name, uid } }: Node): void {
    for (const event of virtual.notices.pendingEvents.splice(0)) {
      this.#cluster.events.record({ apiVersion: 'v1', kind: 'Node', name, uid }, event);
    }
  }

  async #writeDeviceStatus(virtual: VirtualNode, node: Node | undefined): Promise<void> {
    const { device } = virtual;
    const status = deviceStatus(virtual, node, this.#virtualNodes.standing(virtual));
    status.connection = { ...status.connection, gateway: this.#claimFor(virtual) };
    const { traffic, connection: link } = virtual;
    const isWorthAWrite =
      !isSame(status, device.status) || traffic.isWorthShowing(link, status.connection?.bytes);
    traffic.hasWorked = false;
    if (!isWorthAWrite) return;
    // The counts go along with any write, and never cause one on an idle link.
    if (virtual.presence.state !== 'unseen')
      status.connection = { ...status.connection, bytes: { ...traffic.with(link), time: timestamp() } };
    if (!(await storeDeviceStatus(this.#cluster, device, status))) return;
    this.#recordAdvice(virtual, status.advice ?? [], device.status?.advice ?? []);
    const { rollback } = status.agent ?? {};
    if (rollback && !isSame(rollback, device.status?.agent?.rollback))
      this.#recordRollback(virtual, rollback.reason);
  }

  /** It may come long after `motelet upgrade` has reported success. */
  #recordRollback(virtual: VirtualNode, reason: string): void {
    if (virtual.notices.spendEvent())
      this.#cluster.events.record(subjectOf('EdgeDevice', virtual.device), {
        type: 'Warning',
        reason: 'AgentRolledBack',
        message: `it runs an earlier agent, as the upgrade failed: ${reason}`,
      });
  }

  #recordAdvice(virtual: VirtualNode, advice: Advice[], earlier: Advice[]): void {
    for (const { reason, problem, action } of advice) {
      // Every new device begins so.
      const isNews = reason !== NEVER_CONNECTED && !earlier.some((each) => each.problem === problem);
      if (isNews && virtual.notices.spendEvent())
        this.#cluster.events.record(subjectOf('EdgeDevice', virtual.device), {
          type: 'Warning',
          reason,
          message: `${problem}. To do: ${action}`,
        });
    }
  }
}
