import { once } from 'node:events';
import { subjectOf, type EventText } from '../kube/events.ts';
import { isMirror, isOver } from '../kube/pod-facts.ts';
import { installStateOf } from '../resources/device-phase.ts';
import type { Fleet } from './fleet.ts';
import { isFinal } from './jobs/job-status.ts';
import { hasBegun } from './outcome.ts';

const warning = (what: string): EventText => ({
  type: 'Warning',
  reason: 'ClusterRestored',
  message: `the cluster has gone back in time; where ${what} ran after the backup was taken, it may run again`,
});

function warn({ events, fleetJobs, devices, pods }: Fleet, isOurs: (nodeName: string) => boolean): void {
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
export function restoreWarnings(
  fleet: Fleet,
  isOurs: (nodeName: string) => boolean,
): { run(signal: AbortSignal): Promise<void> } {
  return {
    async run(signal) {
      fleet.client.restores.onRecovered(() => warn(fleet, isOurs), signal);
      if (!signal.aborted) await once(signal, 'abort');
    },
  };
}
