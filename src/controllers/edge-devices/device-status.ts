import { GOODBYE } from '../../broker/connection.ts';
import { conditionOf, mergeConditions, truth, type Condition } from '../../kube/conditions.ts';
import { askedNodeName } from '../../kube/device-nodes.ts';
import type { Node } from '../../kube/objects.ts';
import { printable } from '../../protocol/text.ts';
import { AWAITING_APPROVAL } from '../../protocol/vocabulary.ts';
import { installStateOf, phaseOf, type PhaseInputs, type Phase } from '../../resources/device-phase.ts';
import type { EdgeDeviceStatus } from '../../resources/edge-device.ts';
import { isParkedState } from '../../resources/pool-member.ts';
import { adviceFor, PARKED, PEER } from './advice.ts';
import { seenTopics } from './seen-topics.ts';
import { checkConditions, isOfRemovedCheck } from '../health-checks/check-conditions.ts';
import { engineCondition, readyCondition } from '../nodes/node-conditions.ts';
import { unusableKeys } from '../nodes/node-metadata.ts';
import { poolFields, poolStateOf } from '../nodes/pool-status.ts';
import { isAwake } from '../standby/standby.ts';
import type { VirtualNode } from '../../node/virtual-node.ts';
import type { Cause } from '../../formats/cause.ts';

type Explained = Required<Condition>;

function linkState({ presence }: VirtualNode): PhaseInputs['link'] {
  if (presence.state === 'unseen') return 'never';
  if (presence.state === 'offline') return presence.cause.reason === GOODBYE.reason ? 'goodbye' : 'silent';
  return presence.state === 'away' && presence.wakeBy ? 'asleep' : 'connected';
}

function phase(virtual: VirtualNode, node: Node | undefined): Phase {
  const { device } = virtual;
  const ready = readyCondition(virtual);
  return phaseOf({
    isDisabled: device.spec.disabled,
    awaitsApproval: device.spec.awaitingApproval || virtual.auth?.approval === 'Waiting',
    link: linkState(virtual),
    pool: poolStateOf(virtual, node),
    hasPowerSwitch: device.spec.pool?.power !== undefined,
    install: installStateOf(device),
    // While it is briefly away, what the cluster shows stands.
    isHealthy: ready ? ready.status !== 'False' : device.status?.phase !== 'Unhealthy',
  });
}

function whyNoNode(virtual: VirtualNode): [reason: string, message: string] {
  const state = poolStateOf(virtual, undefined);
  if (virtual.device.spec.awaitingApproval)
    return [AWAITING_APPROVAL, 'it gets a Node after "motelet device approve"'];
  if (virtual.device.spec.peer) return [PEER, 'the Nodes of a peer come with its Advertisement'];
  if (isParkedState(state) || state === 'Parking') return [PARKED, 'its pool has parked it'];
  if (state === 'Waking' && !isAwake(virtual)) return [PARKED, 'it gets a Node once it is awake and ready'];
  return [
    'NodeNameTaken',
    `Node "${virtual.nodeName}" exists and is not this device's; create the EdgeDevice again with another spec.nodeName`,
  ];
}

function registered(virtual: VirtualNode, node: Node | undefined): Explained {
  const [reason, message] = node ? ['Registered', `its Node is "${virtual.nodeName}"`] : whyNoNode(virtual);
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
  const stored = virtual.device.status?.conditions?.filter((each) => !isOfRemovedCheck(virtual.device, each));
  const parts = [registered(virtual, node), accepted(virtual, standing)];
  const obstacle = node || parts[0]?.reason === PEER ? typeof standing !== 'string' && standing : parts[0];
  const ready = obstacle
    ? { ...obstacle, type: 'Ready', status: 'False' as const }
    : (readyCondition(virtual) ?? conditionOf(stored, 'Ready'));
  const ours = [
    ready as Explained | undefined,
    ...parts,
    engineCondition(virtual, stored),
    ...virtual.conditions.values(),
    ...checkConditions(virtual),
  ];
  return mergeConditions(
    stored,
    ours.filter((each) => each !== undefined),
  );
}

function connection(virtual: VirtualNode): EdgeDeviceStatus['connection'] {
  const { device, presence } = virtual;
  return {
    connected: virtual.isPresent && !virtual.isAsleep,
    wakeBy: presence.state === 'away' ? presence.wakeBy : undefined,
    since: presence.state === 'unseen' ? undefined : presence.since,
    instance: virtual.session ? virtual.session.instance : device.status?.connection?.instance,
    gateway: device.status?.connection?.gateway,
    address: virtual.address,
    lastDisconnect: virtual.lastDisconnect,
    lastRefusal: virtual.notices.lastRefusal,
    bytes: device.status?.connection?.bytes,
  };
}

function mqtt({ device, status }: VirtualNode): EdgeDeviceStatus['mqtt'] {
  if (status.agent === undefined) return device.status?.mqtt;
  return status.mqtt && seenTopics(status.mqtt, device.status?.mqtt);
}

/** The EdgeDevice's whole status. `standing` is its topic namespace, or why it may not connect. */
export function deviceStatus(
  virtual: VirtualNode,
  node: Node | undefined,
  standing: string | Cause,
): EdgeDeviceStatus {
  const { device } = virtual;
  const { agent = device.status?.agent, reserved = device.status?.reserved } = virtual.status;
  const keptTopics = device.spec.disabled ? device.status?.topicNamespace : undefined;
  const status = {
    observedGeneration: device.metadata.generation,
    phase: phase(virtual, node),
    nodeName: node?.metadata.name,
    assignedNodeName: virtual.nodeName === askedNodeName(device) ? undefined : virtual.nodeName,
    topicNamespace: typeof standing === 'string' ? standing : keptTopics,
    conditions: conditions(virtual, node, standing),
    connection: connection(virtual),
    auth: virtual.auth,
    mqtt: mqtt(virtual),
    agent: agent ?? undefined,
    reserved: reserved ?? undefined,
    install: device.spec.install && device.status?.install,
    ...poolFields(virtual, node),
  };
  const advice = adviceFor(device, status, node);
  return advice.length > 0 ? { ...status, advice } : status;
}
