import { timestamp, type ContainerState, type ContainerStatus, type Pod } from '../../../kube/objects.ts';
import { storedStatuses } from '../../../kube/pod-facts.ts';
import type { ContainerReport, PodReport, Termination } from '../../../session/pod-report.ts';
import type { ContainerProgress } from '../run/pod-run.ts';

/** A time by the device's clock as one by ours. */
export type Clock = (deviceTime: number) => string;

/** `skewMs` is how far the device's clock is behind. Whatever it says, a time falls within the pod's life. */
export function clockFor({ metadata }: Pod, skewMs: number): Clock {
  const created = Date.parse(metadata.creationTimestamp ?? '') || 0;
  return (deviceTime) => timestamp(Math.min(Math.max(deviceTime + skewMs, created), Date.now()));
}

function progressOf(
  uid: string,
  report: ContainerReport,
  stored: ContainerStatus | undefined,
  clock: Clock,
): ContainerProgress {
  const { name, restartCount, waiting, runningSince, ended, previous, started, ready } = report;
  const idOf = (run: number): string => `motelet://${uid}/${name}/${run}`;
  // A time that is stored stays, so that a clock that drifts causes no writes.
  const terminated = (
    { startedAt, finishedAt, ...outcome }: Termination,
    containerID: string,
  ): ContainerState => {
    const known = [stored?.state, stored?.lastState].find(
      (state) => state?.terminated?.containerID === containerID,
    )?.terminated;
    return {
      terminated: {
        ...outcome,
        containerID,
        startedAt: known?.startedAt ?? clock(startedAt),
        finishedAt: known?.finishedAt ?? clock(finishedAt),
      },
    };
  };
  const containerID = idOf(restartCount);
  if (runningSince === undefined && !ended) {
    const lastState = previous && terminated(previous, containerID);
    return {
      restartCount,
      containerID: previous && containerID,
      state: waiting && { waiting },
      lastState,
      ready: false,
    };
  }
  const lastState = previous && terminated(previous, idOf(restartCount - 1));
  if (ended)
    return { restartCount, containerID, state: terminated(ended, containerID), lastState, ready: false };
  const startedAt =
    (stored?.containerID === containerID && stored.state?.running?.startedAt) || clock(runningSince ?? 0);
  return { restartCount, containerID, state: { running: { startedAt } }, lastState, started, ready };
}

export function reportedContainers(
  pod: Pod,
  report: PodReport,
  clock: Clock,
): Map<string, ContainerProgress> {
  const stored = new Map(storedStatuses(pod).map((status) => [status.name, status]));
  return new Map(
    report.containers.map((each) => [
      each.name,
      { ...progressOf(pod.metadata.uid, each, stored.get(each.name), clock), imageID: each.imageId },
    ]),
  );
}
