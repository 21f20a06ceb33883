import type { Condition } from '../../../kube/conditions.ts';
import type { Pod } from '../../../kube/objects.ts';
import { allContainers, storedStatuses } from '../../../kube/pod-facts.ts';
import type { PodReport } from '../../../session/pod-report.ts';
import { restartPolicyOf } from '../../../lifecycle/restart-policy.ts';
import { GROUP } from '../../../resources/names.ts';
import type { Cause } from '../../../formats/cause.ts';

const WENT_BACK = "the device's state has gone back in time, as from a backup";

export const STATE_COPIED: Cause = {
  reason: 'StateRestored',
  message:
    "The device's record of this pod is a copy, as from a backup. The cluster knows of no later run, so the pod goes on; a run that was never reported would be repeated",
};

/** Unlike the Event, it is stored before the pod may go on. */
export const COPIED_CONDITION: Condition = {
  type: `${GROUP}/StateRestored`,
  status: 'True',
  ...STATE_COPIED,
};

export const RAN_TWICE_CONDITION = `${GROUP}/RanTwice`;

/** How many runs of the container the device knew of when its agent started. */
function runsOnRecord({ containers, doubt }: PodReport, name: string): number {
  const report = containers.find((each) => each.name === name);
  const hasBegun = report && (report.previous ?? !report.waiting?.message);
  return doubt?.firstRuns.get(name) ?? (hasBegun ? report.restartCount + 1 : 0);
}

/** The job containers of which the cluster has seen a run that the device has forgotten. */
function forgottenRuns(pod: Pod, report: PodReport): string[] {
  const isJob = (name: string): boolean =>
    allContainers(pod).some(
      (each) => each.name === name && restartPolicyOf(each, pod.spec.restartPolicy) !== 'Always',
    );
  return storedStatuses(pod)
    .filter(({ name, containerID }) => containerID && isJob(name))
    .filter(({ name, restartCount }) => restartCount >= runsOnRecord(report, name))
    .map(({ name }) => name);
}

/** The pod's status must not have taken in this report yet, nor any other since the doubt arose. */
export function hasGoneBack(pod: Pod, report: PodReport): boolean {
  return report.doubt !== undefined && forgottenRuns(pod, report).length > 0;
}

/** The Warning for a job that the device started with no gateway to ask. `pod` is undefined if it is gone. */
export function repetitionOf(pod: Pod | undefined, report: PodReport): Cause | undefined {
  const { doubt } = report;
  if (!doubt || doubt.firstRuns.size === 0) return undefined;
  if (!pod)
    return {
      reason: 'MayHaveRunTwice',
      message: `With no gateway to ask, the device started a job in the pod ${doubt.pod}, which has been deleted. If its state was restored from a backup, that was a second run`,
    };
  const name = forgottenRuns(pod, report).find((each) => doubt.firstRuns.has(each));
  return name === undefined
    ? undefined
    : {
        reason: 'RanTwice',
        message: `Container "${name}" ran again: ${WENT_BACK}, and no gateway could be asked`,
      };
}
