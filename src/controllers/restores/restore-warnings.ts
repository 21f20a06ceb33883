import { once } from 'node:events';
import { subjectOf, type EventText } from '../../kube/events.ts';
import { isMirror, isOver } from '../../kube/pod-facts.ts';
import { installStateOf } from '../../resources/device-phase.ts';
import type { Fleet } from '../../fleet/fleet.ts';
import { isFinal } from '../fleet-jobs/job-status.ts';
import { hasBegun } from '../../fleet/outcome.ts';

type Subjects = Pick<Fleet, 'events' | 'fleetJobs' | 'devices' | 'pods'>;
type IsOurs = (nodeName: string) => boolean;

function warn(
  { events, fleetJobs, devices, pods }: Subjects,
  isOurs: IsOurs,
  reason: string,
  cause: string,
): void {
  const warning = (what: string): EventText => ({
    type: 'Warning',
    reason,
    message: `${cause}; where ${what} ran after the backup was taken, it may run again`,
  });
  for (const job of fleetJobs.values())
    if (!isFinal(job.status?.phase)) events.record(subjectOf('FleetJob', job), warning('this job'));
  for (const device of devices.values())
    if (installStateOf(device) === 'due')
      events.record(subjectOf('EdgeDevice', device), warning('its install job'));
  for (const pod of pods.values()) {
    const isJob = pod.spec.restartPolicy !== 'Always' && !isMirror(pod) && isOurs(pod.spec.nodeName);
    if (isJob && !isOver(pod) && !hasBegun(pod))
      events.record({ ...subjectOf('Pod', pod), apiVersion: 'v1' }, warning('this pod'));
  }
}

/** After a restore of etcd, marks all that could run a second time: only some devices remember what they ran. */
export function restoreWarnings(fleet: Fleet, isOurs: IsOurs): { run(signal: AbortSignal): Promise<void> } {
  return {
    async run(signal) {
      const onRecovered = (): void =>
        warn(fleet, isOurs, 'ClusterRestored', 'the cluster has gone back in time');
      fleet.client.restores.onRecovered(onRecovered, signal);
      if (!signal.aborted) await once(signal, 'abort');
    },
  };
}

/** To a gateway that starts, a restore looks like the death of all gateways at the time of the backup. */
export function warnOfSilence(subjects: Subjects, isOurs: IsOurs, since: string): void {
  const cause = `the cluster has no trace of a gateway since ${since}, as after a crash or a restore of etcd`;
  warn(subjects, isOurs, 'ClusterMayBeRestored', cause);
}
