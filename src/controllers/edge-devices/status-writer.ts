import { storeDeviceStatus } from '../../kube/device-status.ts';
import { isSame } from '../../kube/difference.ts';
import { subjectOf } from '../../kube/events.ts';
import { timestamp, type Node } from '../../kube/objects.ts';
import { addTraffic, isNotablyMore } from '../../node/traffic.ts';
import type { VirtualNode } from '../../node/virtual-node.ts';
import type { VirtualNodes } from '../../registry/virtual-nodes.ts';
import type { Advice, EdgeDeviceStatus } from '../../resources/edge-device.ts';
import { claimToWrite } from '../../sharding/claims.ts';
import { isOwnedOrClaiming } from '../../sharding/ownership.ts';
import type { Cluster } from '../cluster.ts';
import { NEVER_CONNECTED } from './advice.ts';
import { deviceStatus } from './device-status.ts';

/** Writes an EdgeDevice's status, with this replica's claim, and records the Events that a new status calls for. */
export class StatusWriter {
  readonly #cluster: Cluster;
  readonly #virtualNodes: VirtualNodes;

  constructor(cluster: Cluster, virtualNodes: VirtualNodes) {
    this.#cluster = cluster;
    this.#virtualNodes = virtualNodes;
  }

  async write(virtual: VirtualNode, node: Node | undefined): Promise<void> {
    // The device may have moved while its Node was written, and `device` would then pass for the latest.
    if (!isOwnedOrClaiming(virtual.ownership)) return;
    const { device, traffic } = virtual;
    const status = deviceStatus(virtual, node, this.#virtualNodes.standing(virtual));
    status.connection = { ...status.connection, gateway: claimToWrite(virtual, this.#cluster.replicas.id) };
    const bytes = addTraffic(traffic.ofEndedSessions, virtual.newestSession?.traffic);
    const hasNewTraffic = traffic.hasWorked && isNotablyMore(bytes, status.connection.bytes);
    virtual.dispatch({ type: 'trafficShown' });
    if (isSame(status, device.status) && !hasNewTraffic) return;
    // The counts go along with any write, and never cause one on an idle link.
    if (virtual.presence.state !== 'unseen')
      status.connection = { ...status.connection, bytes: { ...bytes, time: timestamp() } };
    if (!(await storeDeviceStatus(this.#cluster, device, status))) return;
    this.#recordAdvice(virtual, status.advice, device.status?.advice);
    this.#recordRollback(virtual, status, device.status);
  }

  #recordRollback(
    virtual: VirtualNode,
    status: EdgeDeviceStatus,
    earlier: EdgeDeviceStatus | undefined,
  ): void {
    const { rollback } = status.agent ?? {};
    // It may come long after `motelet upgrade` has reported success.
    if (rollback && !isSame(rollback, earlier?.agent?.rollback))
      this.#warn(
        virtual,
        'AgentRolledBack',
        `it runs an earlier agent, as the upgrade failed: ${rollback.reason}`,
      );
  }

  /** Leaves the rest of the status as it is. */
  async writeRefusal({ device, notices: { lastRefusal } }: VirtualNode): Promise<void> {
    if ((lastRefusal?.time ?? '') > (device.status?.connection?.lastRefusal?.time ?? ''))
      await storeDeviceStatus(this.#cluster, device, {
        ...device.status,
        connection: { ...device.status?.connection, lastRefusal },
      });
  }

  #recordAdvice(virtual: VirtualNode, advice: Advice[] = [], earlier: Advice[] = []): void {
    for (const { reason, problem, action } of advice) {
      // Every new device begins so.
      const isNews = reason !== NEVER_CONNECTED && !earlier.some((each) => each.problem === problem);
      if (isNews) this.#warn(virtual, reason, `${problem}. To do: ${action}`);
    }
  }

  #warn(virtual: VirtualNode, reason: string, message: string): void {
    if (virtual.spendEvent())
      this.#cluster.events.record(subjectOf('EdgeDevice', virtual.device), {
        type: 'Warning',
        reason,
        message,
      });
  }
}
