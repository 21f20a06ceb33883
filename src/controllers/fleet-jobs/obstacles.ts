import type { Cause } from '../../formats/cause.ts';
import { conditionOf } from '../../kube/conditions.ts';
import type { Pod } from '../../kube/objects.ts';
import { isOver } from '../../kube/pod-facts.ts';
import { hasBegun, hasStartedContainer, hindranceOf } from '../../fleet/outcome.ts';
import type { FleetEntry } from '../../fleet/store/entry.ts';

const DISK_PRESSURE = 'DiskPressure';
const CANNOT_START = 'CannotStart';
const FULL_DISK = /no space left|ENOSPC|quota exceeded|EDQUOT/i;
const OF_THE_DEVICE = /^(DeviceError|ContainerEngineUnavailable|CreateContainerError|WaitingForPeripheral)$/;
/** An image that cannot be pulled or a path that cannot be mounted may be so on one device, or on all. */
const OF_EITHER = /^(ErrImage\w+|ImagePullBackOff|ContainerCreating)$/;
const NO_ROOM = /^(OutOf.+|NodePorts)$/;

/** Why a device has run nothing of its pod, where another device might. The reason is for `status.waitingFor`. */
export interface Obstacle extends Cause {
  /** The cause may also lie in the template. */
  mayBeEverywhere?: boolean;
}

export function hasDiskPressure(entry: FleetEntry | undefined): boolean {
  return conditionOf(entry?.node?.status?.conditions, DISK_PRESSURE)?.status === 'True';
}

/** For a pod that is still waiting. */
export function obstacleOf(pod: Pod | undefined): Obstacle | undefined {
  const hindrance = pod && !hasStartedContainer(pod) && hindranceOf(pod);
  if (!hindrance) return undefined;
  const { reason, message } = hindrance;
  if (FULL_DISK.test(message)) return { reason: DISK_PRESSURE, message };
  if (OF_THE_DEVICE.test(reason)) return { reason: CANNOT_START, message };
  return OF_EITHER.test(reason) ? { reason: CANNOT_START, message, mayBeEverywhere: true } : undefined;
}

/** For a pod that was refused because other pods took its room after it was created. */
export function lackOfRoom(pod: Pod): Obstacle | undefined {
  const { reason = '', message = '' } = pod.status;
  return isOver(pod) && !hasBegun(pod) && NO_ROOM.test(reason) ? { reason, message } : undefined;
}
