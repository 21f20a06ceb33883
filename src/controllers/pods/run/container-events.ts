import type { ContainerStatus, Pod } from '../../../kube/objects.ts';
import { storedStatuses } from '../../../kube/pod-facts.ts';
import { INTERRUPTED } from '../../../protocol/vocabulary.ts';
import type { Cause } from '../../../formats/cause.ts';

export interface ContainerEvent extends Cause {
  type: 'Normal' | 'Warning';
  container: string;
}

type Event = Omit<ContainerEvent, 'container'>;

const normal = (reason: string, message: string): Event[] => [{ type: 'Normal', reason, message }];
const warning = (reason: string, message: string): Event[] => [{ type: 'Warning', reason, message }];

function startEvents(
  { name, state = {}, restartCount, containerID }: ContainerStatus,
  before: ContainerStatus | undefined,
): Event[] {
  const isSameRun = restartCount === before?.restartCount && !before.state?.waiting;
  if (isSameRun || state.waiting || !containerID) return [];
  if (state.terminated?.reason === 'StartError')
    return warning('Failed', `Error: ${state.terminated.message}`);
  // Nobody knows whether it did.
  if (state.terminated?.reason === INTERRUPTED) return [];
  return normal('Started', `Started container ${name}`);
}

function waitingEvents({ name, state }: ContainerStatus, before: ContainerStatus | undefined): Event[] {
  const { reason = '', message } = state?.waiting ?? {};
  if (message === before?.state?.waiting?.message) return [];
  if (reason === 'CrashLoopBackOff')
    return warning('BackOff', `Back-off restarting failed container ${name}`);
  return reason.startsWith('CreateContainer') ? warning('Failed', `Error: ${message}`) : [];
}

function eventsOf(now: ContainerStatus, before: ContainerStatus | undefined, pod: Pod): Event[] {
  const wasStopped = before?.state?.running && now.state?.terminated && pod.metadata.deletionTimestamp;
  return [
    ...startEvents(now, before),
    ...waitingEvents(now, before),
    ...(wasStopped ? normal('Killing', `Stopped container ${now.name}`) : []),
  ];
}

/** A kubelet's Events, read off a change of status, so that they cost the link nothing. */
export function containerEvents(before: Pod, after: Pod): ContainerEvent[] {
  const earlier = new Map(storedStatuses(before).map((status) => [status.name, status]));
  return storedStatuses(after).flatMap((status) =>
    eventsOf(status, earlier.get(status.name), after).map((event) => ({
      ...event,
      container: status.name,
    })),
  );
}
