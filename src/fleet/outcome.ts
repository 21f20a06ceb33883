import type { Cause } from '../formats/cause.ts';
import { isUnconfirmed } from '../kube/basic-starts.ts';
import type { Pod } from '../kube/objects.ts';
import { isOver, storedStatuses, wasDelivered } from '../kube/pod-facts.ts';
import { INTERRUPTED } from '../protocol/vocabulary.ts';

/** `withdrawn` means that nothing of it ran, and that it may be tried again. */
export type Outcome = 'succeeded' | 'withdrawn' | Cause;

export const POD_LOST: Cause = {
  reason: INTERRUPTED,
  message: 'its pod was removed by force, so its outcome is unknown; it was not started again',
};

/** The reasons for which a pod stays Pending that no waiting will fix. */
const HOPELESS = /^(Unsupported\w+|NoCommand|NotAllowed)$/;

/** As far as its status shows. */
export function hasBegun(pod: Pod): boolean {
  return wasDelivered(pod) || hasStartedContainer(pod);
}

export function hasStartedContainer(pod: Pod): boolean {
  return storedStatuses(pod).some(({ containerID }) => containerID);
}

/** The last report of a device that had the pod: it was stopped while every container still waited. */
function endedUnstarted(pod: Pod): boolean {
  const statuses = storedStatuses(pod);
  return (
    !pod.status.reason &&
    statuses.length > 0 &&
    statuses.every((each) => each.state?.waiting && !each.containerID)
  );
}

export function isHopeless(pod: Pod): boolean {
  return !hasBegun(pod) && HOPELESS.test(pod.status.reason ?? '');
}

/** Why a pod that has not finished is getting nowhere, if it says so. */
export function hindranceOf(pod: Pod): Cause | undefined {
  const { reason = '', message } =
    storedStatuses(pod).find((each) => each.state?.waiting?.message && !isUnconfirmed(each))?.state
      ?.waiting ?? {};
  return message ? { reason, message } : undefined;
}

/** Undefined until the pod has finished, or has been deleted by force from a device that cannot be asked. */
export function outcomeOf(pod: Pod, isDeviceAbsent: boolean): Outcome | undefined {
  const { phase, reason, message = '' } = pod.status;
  const isDeleted = pod.metadata.deletionTimestamp !== undefined;
  if (!isOver(pod)) return isDeviceAbsent && isForced(pod) ? POD_LOST : undefined;
  if (phase === 'Succeeded') return 'succeeded';
  if (!hasBegun(pod) && !isHopeless(pod) && (isDeleted || reason === INTERRUPTED)) return 'withdrawn';
  if (isDeleted && endedUnstarted(pod)) return 'withdrawn';
  return reason ? { reason, message } : failedContainer(pod, isDeleted);
}

function isForced(pod: Pod): boolean {
  return hasBegun(pod) && pod.metadata.deletionGracePeriodSeconds === 0;
}

function failedContainer(pod: Pod, isDeleted: boolean): Cause {
  const ending = storedStatuses(pod).find(({ state }) => state?.terminated?.exitCode)?.state?.terminated;
  if (!ending) return { reason: 'Stopped', message: 'its pod was stopped before it had run' };
  const { exitCode, reason = 'Error', message } = ending;
  if (reason === 'StartError') return { reason, message: message ?? 'it could not be started' };
  return isDeleted && exitCode > 128
    ? { reason: 'Stopped', message: `its pod was deleted; exit code ${exitCode}` }
    : { reason, message: `exit code ${exitCode}` };
}

/** The end of what its containers printed. */
export function outputOf(pod: Pod): string {
  const endings = storedStatuses(pod).map(({ state }) => state?.terminated);
  const printed = endings.filter((each) => each?.reason !== 'StartError' && each?.reason !== INTERRUPTED);
  return printed.map((each) => each?.message ?? '').join('');
}
