import type { Node } from '../../kube/objects.ts';
import type { EdgeDeviceStatus } from '../../resources/edge-device.ts';
import { isParkedState, type PoolState } from '../../resources/pool-member.ts';
import { platformLabels } from './node-metadata.ts';
import { allocatableOf, statusChanges } from './node-status.ts';
import type { VirtualNode } from '../../node/virtual-node.ts';

/** A member starts parked, even before the leader has placed it. */
export function poolStateOf({ device, pool }: VirtualNode, node: Node | undefined): PoolState | undefined {
  return device.status?.pool?.state ?? (pool && !node ? 'Standby' : undefined);
}

function machine(virtual: VirtualNode): EdgeDeviceStatus['machine'] {
  const { capacity = {} } = statusChanges(virtual, {}, undefined);
  return {
    labels: { ...virtual.status.extInfo?.labels, ...platformLabels(virtual, undefined) },
    capacity,
    // Its peripherals count even if parking has switched them off.
    allocatable: { ...capacity, ...allocatableOf(virtual) },
  };
}

/** The part of an EdgeDevice's status that is about its pool. Others write `pool`, `power` and `parkedNode`. */
export function poolFields(virtual: VirtualNode, node: Node | undefined): EdgeDeviceStatus {
  const { pool, power, ...stored } = virtual.device.status ?? {};
  const { standby, agent } = virtual.status;
  const hasReported = agent !== undefined;
  const failure = standby?.problem ? { turn: standby.turn, message: standby.problem } : undefined;
  const hasNewNode = node && !node.metadata.deletionTimestamp && !isParkedState(pool?.state);
  return {
    pool,
    parkedNode: hasNewNode ? undefined : stored.parkedNode,
    power: virtual.device.spec.pool?.power && power,
    commandFailure: hasReported ? failure : stored.commandFailure,
    machine: virtual.pool && (hasReported ? machine(virtual) : stored.machine),
  };
}

/** The Node that it had when it was parked, as far as that was kept. */
export function nodeBeforeParking({ device, nodeName }: VirtualNode): Node | undefined {
  if (!device.status?.parkedNode) return undefined;
  const { labels, annotations, taints, unschedulable } = device.status.parkedNode;
  return { metadata: { name: nodeName, labels, annotations }, spec: { taints, unschedulable } } as Node;
}
