import { GOODBYE, type Cause } from '../broker/connection.ts';
import { conditionOf, mergeConditions, truth, type Condition } from '../kube/conditions.ts';
import type { Node } from '../kube/objects.ts';
import { printable } from '../protocol/text.ts';
import { AWAITING_APPROVAL } from '../protocol/vocabulary.ts';
import type { EdgeDeviceStatus } from '../resources/edge-device.ts';
import { engineCondition, readyCondition } from './node-conditions.ts';
import { unusableKeys } from './node-metadata.ts';
import type { VirtualNode } from './virtual-node.ts';

type Explained = Required<Condition>;

function phase({ device, presence, status }: VirtualNode): string {
  if (device.spec.disabled) return 'Disabled';
  if (device.spec.awaitingApproval) return AWAITING_APPROVAL;
  switch (presence.state) {
    case 'unseen':
      return 'Pending';
    case 'online':
      return status.health?.ready === 'unhealthy' ? 'Unhealthy' : 'Running';
    case 'away':
      return presence.wakeBy ? 'Sleeping' : (device.status?.phase ?? 'Running');
    case 'offline':
      return presence.cause.reason === GOODBYE.reason ? 'Offline' : 'Unknown';
  }
}

function registered(virtual: VirtualNode, node: Node | undefined): Explained {
  const { nodeName } = virtual;
  const taken = `Node "${nodeName}" exists and is not this device's; create the EdgeDevice again with another spec.nodeName`;
  const without = virtual.device.spec.awaitingApproval
    ? ([AWAITING_APPROVAL, 'it gets a Node after "motelet device approve"'] as const)
    : (['NodeNameTaken', taken] as const);
  const [reason, message] = node ? ['Registered', `its Node is "${nodeName}"`] : without;
  return { type: 'NodeRegistered', status: truth(node !== undefined), reason, message };
}

function accepted(virtual: VirtualNode, standing: string | Cause): Explained {
  const type = 'Accepted';
  if (typeof standing !== 'string') return { type, status: 'False', ...standing };
  const unusable = unusableKeys(virtual.device);
  if (unusable.length === 0)
    return { type, status: 'True', reason: 'Accepted', message: 'the whole spec is in effect' };
  const message = printable(
    `these keys of spec.node are invalid or reserved, and left out: ${unusable.join(', ')}`,
    512,
  );
  return { type, status: 'False', reason: 'UnusableKeys', message };
}

function conditions(
  virtual: VirtualNode,
  node: Node | undefined,
  standing: string | Cause,
): EdgeDeviceStatus['conditions'] {
  const stored = virtual.device.status?.conditions;
  const parts = [registered(virtual, node), accepted(virtual, standing)];
  const obstacle = node ? typeof standing !== 'string' && standing : parts[0];
  const ready = obstacle
    ? { ...obstacle, type: 'Ready', status: 'False' as const }
    : (readyCondition(virtual) ?? conditionOf(stored, 'Ready'));
  const ours = [
    ready as Explained | undefined,
    ...parts,
    engineCondition(virtual, stored),
    ...virtual.conditions.values(),
  ];
  return mergeConditions(
    stored,
    ours.filter((each) => each !== undefined),
  );
}

/** The EdgeDevice's whole status. `standing` is its topic namespace, or why it may not connect. */
export function deviceStatus(
  virtual: VirtualNode,
  node: Node | undefined,
  standing: string | Cause,
): EdgeDeviceStatus {
  const { device, presence } = virtual;
  const { agent = device.status?.agent } = virtual.status;
  const keptTopics = device.spec.disabled ? device.status?.topicNamespace : undefined;
  return {
    observedGeneration: device.metadata.generation,
    phase: phase(virtual),
    nodeName: node?.metadata.name,
    topicNamespace: typeof standing === 'string' ? standing : keptTopics,
    conditions: conditions(virtual, node, standing),
    connection: {
      connected: virtual.isPresent && !virtual.isAsleep,
      wakeBy: presence.state === 'away' ? presence.wakeBy : undefined,
      since: presence.state === 'unseen' ? undefined : presence.since,
      address: virtual.address,
      lastDisconnect: virtual.lastDisconnect,
      lastRefusal: virtual.lastRefusal,
      bytes: device.status?.connection?.bytes,
    },
    agent: agent ?? undefined,
  };
}
