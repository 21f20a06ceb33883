import { conditionOf, type Condition, type Truth } from '../../kube/conditions.ts';
import type { NodeStatus } from '../../kube/objects.ts';
import { notAllowed } from '../../protocol/vocabulary.ts';
import { checkConditions } from '../health-checks/check-conditions.ts';
import type { VirtualNode } from '../../node/virtual-node.ts';
import type { Health } from '../../session/node-info.ts';

const NETWORK = ['NetworkUnavailable', 'network', 'DeviceNetworkIsUp', 'DeviceNetworkIsDown'] as const;

/** The Node's condition, the device's report that it follows, and its reasons when well and when not. */
const TROUBLES = [
  ['MemoryPressure', 'memory', 'DeviceHasSufficientMemory', 'DeviceHasInsufficientMemory'],
  ['DiskPressure', 'disk', 'DeviceHasNoDiskPressure', 'DeviceHasDiskPressure'],
  ['PIDPressure', 'pid', 'DeviceHasSufficientPID', 'DeviceHasInsufficientPID'],
  NETWORK,
] as const;

const NOT_REPORTED = 'NotReported';
const OFFLINE = 'DeviceOffline';
const NEVER_CONNECTED = 'NeverConnected';
/** Sooner than the control plane's grace period of 40 or 50 s. */
const UNKNOWN_AFTER_MS = 30_000;
/** A gateway that cannot write a Node's status must not keep it Ready for good. */
const MAX_LEASE_EXTENSION_MS = 300_000;

const READY: Record<Health, Omit<Condition, 'type'>> = {
  healthy: { status: 'True', reason: 'DeviceReady', message: 'the device is connected and ready' },
  unhealthy: {
    status: 'False',
    reason: 'DeviceNotReady',
    message: 'the device reports that it is not ready',
  },
  unknown: {
    status: 'Unknown',
    reason: NOT_REPORTED,
    message: 'the device does not say whether it is ready',
  },
};

/** The device's own word comes first, and then its critical checks in their order. */
function rollUp(virtual: VirtualNode): Omit<Condition, 'type'> {
  // One too small to report conditions is ready when it answers.
  const own = READY[virtual.status.health?.ready ?? 'healthy'];
  const checks = virtual.device.spec.health?.checks;
  const failing = checkConditions(virtual).find(
    ({ status }, index) => status === 'False' && checks?.[index]?.critical,
  );
  return failing && own.status !== 'False'
    ? { status: 'False', reason: failing.reason, message: failing.message }
    : own;
}

/** Undefined while the device is briefly away: then whatever the cluster shows stands. */
export function readyCondition(virtual: VirtualNode): Condition | undefined {
  const { presence } = virtual;
  const type = 'Ready';
  switch (presence.state) {
    case 'online':
      return { type, ...rollUp(virtual) };
    case 'offline':
      return { type, status: 'False', reason: OFFLINE, message: presence.cause.message };
    case 'unseen':
      return { type, status: 'False', reason: NEVER_CONNECTED, message: 'the device has not connected yet' };
    case 'away':
      return undefined;
  }
}

/**
 * How long an absent device's Node may still say False; undefined for any other Node. After that we make it Unknown.
 * The control plane would, but at 20 Nodes a second at best, and it notices no real node's failure until it is through.
 */
export function msUntilUnknown({ conditions }: NodeStatus = {}): number | undefined {
  const { status, reason = '', lastHeartbeatTime } = conditionOf(conditions, 'Ready') ?? {};
  if (status !== 'False' || ![OFFLINE, NEVER_CONNECTED].includes(reason) || !lastHeartbeatTime)
    return undefined;
  return Date.parse(lastHeartbeatTime) + UNKNOWN_AFTER_MS - Date.now();
}

/** An offline device's Lease is renewed until we have made its Node Unknown, which takes a while when a whole fleet leaves. */
export function needsLease({ isPresent, presence }: VirtualNode, { conditions }: NodeStatus = {}): boolean {
  if (presence.state !== 'offline') return isPresent;
  const isRecent = Date.now() - Date.parse(presence.since) < MAX_LEASE_EXTENSION_MS;
  return isRecent && conditionOf(conditions, 'Ready')?.status !== 'Unknown';
}

/** The conditions to write for a device that is absent, whose `ready` says why. */
export function absenceConditions(ready: Condition, current: NodeStatus): Condition[] {
  const stored = conditionOf(current.conditions, 'Ready');
  if (stored?.status === 'Unknown' && stored.reason !== NOT_REPORTED) return [];
  if ((msUntilUnknown(current) ?? Infinity) > 0) return [ready];
  const pressures = TROUBLES.filter((each) => each !== NETWORK).map(([type]) => type);
  return [...pressures, ready.type].map((type) => ({ ...ready, type, status: 'Unknown' }));
}

/** NetworkUnavailable, if a cloud's route controller or a network plug-in has written it. It is then theirs. */
export function othersNetworkCondition({ conditions }: NodeStatus = {}):
  { status: string; reason?: string } | undefined {
  const [type, , ...reasons] = NETWORK;
  const stored = conditionOf(conditions, type);
  return [...reasons, NOT_REPORTED].includes(stored?.reason ?? '') ? undefined : stored;
}

export function troubleConditions({ status }: VirtualNode, current: NodeStatus): Condition[] {
  const ours = othersNetworkCondition(current) ? TROUBLES.filter((each) => each !== NETWORK) : TROUBLES;
  return ours.map(([type, subject, well, unwell]) => {
    const health = status.health?.[subject] ?? 'unknown';
    const [state, reason]: [Truth, string] =
      health === 'unknown'
        ? ['Unknown', NOT_REPORTED]
        : health === 'healthy'
          ? ['False', well]
          : ['True', unwell];
    return { type, status: state, reason, message: `the device reports its ${subject} status as ${health}` };
  });
}

/** Undefined for a device that has never been asked to run containers. `stored` are the object's conditions. */
export function engineCondition(
  { status: { engine, agent } }: VirtualNode,
  stored: { type: string }[] | undefined,
): Required<Condition> | undefined {
  const type = 'ContainerEngineReady';
  if (engine?.problem) return { type, status: 'False', reason: 'EngineUnavailable', message: engine.problem };
  if (engine) return { type, status: 'True', reason: 'EngineReady', message: `it runs ${engine.version}` };
  return agent !== undefined && conditionOf(stored, type)
    ? { type, status: 'False', reason: 'NotAllowed', message: notAllowed('containers', 'containers') }
    : undefined;
}
