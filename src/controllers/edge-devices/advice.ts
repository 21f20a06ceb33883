import { conditionOf } from '../../kube/conditions.ts';
import { LIMITS_ENFORCED, splitLimitsMessage } from '../../kube/field-conditions.ts';
import type { Node } from '../../kube/objects.ts';
import { isOwnDevice } from '../../resources/advertisement.ts';
import { installStateOf } from '../../resources/device-phase.ts';
import {
  isRevoked,
  type Advice,
  type EdgeDevice,
  type EdgeDeviceStatus,
} from '../../resources/edge-device.ts';
import { CHECK_PREFIX, CORDON_ANNOTATION, HOST_POD_CREATED } from '../../resources/names.ts';
import { othersNetworkCondition } from '../nodes/node-conditions.ts';
import { DUPLICATE_IDENTITY } from '../../node/takeovers.ts';

export const NEVER_CONNECTED = 'NeverConnected';
export const PARKED = 'Parked';
export const PEER = 'Peer';

interface Case {
  spec: EdgeDevice['spec'];
  status: EdgeDeviceStatus;
  node: Node | undefined;
  /** As a command takes it: `NAME -n NAMESPACE`. */
  named: string;
}

/** A condition of the EdgeDevice, the status that is a problem, and what helps. */
const CONDITIONS = [
  ['NodeRegistered', 'False', 'delete the other Node, or choose another name'],
  ['Accepted', 'False', "correct the EdgeDevice's spec"],
  [DUPLICATE_IDENTITY, 'True', 'find the copy, as in a cloned disk image, and enrol it by itself'],
  [HOST_POD_CREATED, 'False', 'remove the obstacle, or set spec.pod.hostPod to false'],
  ['ContainerEngineReady', 'False', 'start Podman or Docker on the device, or correct its --engine'],
] as const;

const PRESSURES = [
  [
    'MemoryPressure',
    'it is short of memory',
    'stop or limit the pods that use the most; see kubectl top pods',
  ],
  ['DiskPressure', 'its disk is nearly full', 'delete finished pods, and free space on the device'],
  ['PIDPressure', 'it is running out of process ids', 'find what keeps starting processes on the device'],
  ['NetworkUnavailable', 'it reports that its network is down', "check the device's network"],
] as const;

const ofReturn = (named: string): Advice => ({
  reason: 'AwaitingApproval',
  problem: 'its EdgeDevice has lost the key or password that it had, as when it is deleted and made again',
  action: `to let the same hardware back in: motelet device approve ${named}`,
});

function ofAbsence({ spec, status, named }: Case): Advice {
  const { phase, connection = {}, auth } = status;
  const { lastRefusal, lastDisconnect } = connection;
  if (isRevoked({ spec, status })) {
    const action = `enrol hardware with "motelet token create --url URL --replace ${named}", or delete the EdgeDevice`;
    return { reason: 'Revoked', problem: 'its passwords and keys were revoked', action };
  }
  if (auth?.approval) return ofReturn(named);
  if (!isOwnDevice({ spec }))
    return {
      reason: 'LenderAway',
      problem: 'the lender is not connected',
      action: 'ask whether "motelet share" runs there',
    };
  if (lastRefusal && lastRefusal.time >= (lastDisconnect?.time ?? '')) {
    const action = 'check the credentials and the settings on the device';
    return { reason: 'Refused', problem: `it was refused: ${lastRefusal.message}`, action };
  }
  if (phase === 'Pending')
    return {
      reason: NEVER_CONNECTED,
      problem: 'it has never connected',
      action: 'start the agent on the device',
    };
  return phase === 'Offline'
    ? {
        reason: 'Stopped',
        problem: 'it said goodbye',
        action: 'start its agent again, or set spec.disabled if it is meant to be off',
      }
    : {
        reason: 'Silent',
        problem: `it fell silent: ${lastDisconnect?.message}`,
        action: 'check its power and its network',
      };
}

function ofInstall({ spec, status: { install, phase }, named }: Case): Advice[] {
  if (phase === 'Installing' && install?.state === 'Waiting')
    return [
      {
        reason: 'InstallWaiting',
        problem: `its install job cannot start: ${install.message}`,
        action: 'remove the obstacle; it is tried again',
      },
    ];
  if (installStateOf({ spec, status: { install } }) !== 'failed') return [];
  const action = `fix the cause, and run: motelet device retry-install ${named}`;
  return [{ reason: 'InstallFailed', problem: `its install job failed: ${install?.message}`, action }];
}

function ofChecks({ status, named }: Case): Advice[] {
  const checks = status.conditions?.filter(({ type }) => type.startsWith(CHECK_PREFIX)) ?? [];
  return checks.flatMap(({ status: state, reason, message: problem }) => {
    if (state === 'False')
      return {
        reason: 'CheckFailing',
        problem,
        action: `look for the cause: kubectl exec -it ${named} -- sh`,
      };
    return reason.startsWith('Not')
      ? {
          reason: 'CheckNotRun',
          problem,
          action: "change the device's agent, or take the check out of spec.health",
        }
      : [];
  });
}

function ofCordon({ spec, status: { phase, conditions }, node }: Case): Advice[] {
  const name = node?.metadata.name;
  if (node?.spec.unschedulable && node.metadata.annotations?.[CORDON_ANNOTATION] === 'true') {
    const action = `none: the cordon ends when it is healthy. To end it now: kubectl uncordon ${name}`;
    return [{ reason: 'Cordoned', problem: 'it was cordoned because it was unhealthy', action }];
  }
  if (phase !== 'Unhealthy' || node?.spec.unschedulable) return [];
  const problem = `it is not Ready: ${conditionOf(conditions, 'Ready')?.message}`;
  const action = spec.health?.cordonAfter
    ? `fix it; after ${spec.health.cordonAfter} it is cordoned, if the fleet's budget allows`
    : `fix it, or move its pods: kubectl drain ${name} --ignore-daemonsets`;
  return [{ reason: 'Unhealthy', problem, action }];
}

function ofPool({ status: { pool, power, commandFailure }, node }: Case): Advice[] {
  const all = [
    pool?.state === 'WakeFailed' && [
      'WakeFailed',
      `it did not wake: ${pool.failure}`,
      "fix the cause; it is tried again after its pool's retryAfter",
    ],
    pool?.state === 'Parking' &&
      pool.message && [
        'DrainWaiting',
        `it cannot be parked yet: ${pool.message}`,
        `see: kubectl describe node ${node?.metadata.name}`,
      ],
    power?.message && [
      'PowerSwitchFailed',
      `it cannot be switched: ${power.message}`,
      'check spec.pool.power and that Peripheral',
    ],
    commandFailure && [
      'CommandFailed',
      commandFailure.message,
      "fix the agent's --park-command or --wake-command",
    ],
  ];
  return all
    .filter((each) => Array.isArray(each))
    .map(([reason = '', problem = '', action = '']) => ({ reason, problem, action }));
}

function ofConditions({ status }: Case): Advice[] {
  return CONDITIONS.flatMap(([type, bad, action]) => {
    const found = conditionOf(status.conditions, type);
    // What is meant to be so is no fault.
    const isProblem = found?.status === bad && !['NotAllowed', PARKED, PEER].includes(found.reason);
    return isProblem ? { reason: found.reason, problem: found.message, action } : [];
  });
}

function ofPressure({ node }: Case): Advice[] {
  const others = othersNetworkCondition(node?.status);
  const present = PRESSURES.filter(([type]) => {
    const found = conditionOf(node?.status?.conditions, type);
    return found?.status === 'True' && found !== others;
  });
  return present.map(([reason, problem, action]) => ({ reason, problem, action }));
}

function ofLimits({ status }: Case): Advice[] {
  const found = conditionOf(status.conditions, LIMITS_ENFORCED);
  return found?.status === 'False' ? [{ reason: found.reason, ...splitLimitsMessage(found.message) }] : [];
}

/** What is wrong with a device that has this status, and what to do; the most pressing first. */
export function adviceFor(
  { metadata, spec }: EdgeDevice,
  status: EdgeDeviceStatus,
  node: Node | undefined,
): Advice[] {
  const all: Case = { spec, status, node, named: `${metadata.name} -n ${metadata.namespace}` };
  switch (status.phase) {
    case 'Disabled':
      return [];
    case 'AwaitingApproval': {
      if (!spec.awaitingApproval) return [ofReturn(all.named)];
      const action = `if it is yours: motelet device approve ${all.named}`;
      return [{ reason: status.phase, problem: 'it has joined, and is not let in yet', action }];
    }
    case 'Pending':
      // It connects in a moment.
      return spec.borrowed ? [] : [...ofConditions(all), ofAbsence(all)];
    case 'Offline':
    case 'Unknown':
      return [...ofConditions(all), ofAbsence(all)];
    case 'Standby':
    case 'Waking':
    case 'WakeFailed':
      return [...ofPool(all), ...ofConditions(all), ...ofInstall(all)];
    default:
      return [ofPool, ofInstall, ofChecks, ofConditions, ofPressure, ofCordon, ofLimits].flatMap((find) =>
        find(all),
      );
  }
}
