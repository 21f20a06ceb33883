import type { Pod } from '../../kube/objects.ts';
import { hasUnconfirmedStart, storedStatuses, wasDelivered } from '../../kube/pod-facts.ts';
import type { Cause } from '../../formats/cause.ts';

export const WAITING_FOR_DEVICE: Cause = {
  reason: 'DeviceOffline',
  message: 'waiting for the device to connect',
};
export const WAITING_FOR_WAKE: Cause = {
  reason: 'DeviceSleeping',
  message: 'waiting for the device to wake',
};

/** Whether a link would get the pod further. One that is barred, stuck or running by itself gains nothing. */
export function awaitsLink(pod: Pod): boolean {
  const { reason, phase } = pod.status;
  const isBarred = reason && ![WAITING_FOR_DEVICE.reason, WAITING_FOR_WAKE.reason].includes(reason);
  const states = storedStatuses(pod).map(({ state }) => state);
  const mayRun = states.some((state) => state?.running) || hasUnconfirmedStart(pod);
  const isStuck = states.some((state) => state?.waiting?.message) && !mayRun && !reason;
  const runsAlone = wasDelivered(pod) && phase === 'Running' && !pod.metadata.deletionTimestamp;
  return !isBarred && !isStuck && !runsAlone;
}
