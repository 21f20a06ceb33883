import { mergeConditions, truth } from '../../kube/conditions.ts';
import { timestamp } from '../../kube/objects.ts';
import { printable } from '../../protocol/text.ts';
import type { FleetJob, FleetJobStatus } from '../../resources/fleet-job.ts';
import type { Rollout } from './rollout.ts';
import { WAITING_FOR_DEVICES, type Verdict } from './verdict.ts';

const SHOWN = { failures: 5, devices: 10 };

export function isFinal(phase: string | undefined): boolean {
  return phase === 'Succeeded' || phase === 'Failed';
}

/** Whether the status is that of the present spec. An override changes the spec and not its generation. */
export function isObserved({ metadata, spec, status = {} }: FleetJob): boolean {
  return (
    status.observedGeneration === metadata.generation &&
    (status.observedRetry ?? spec.retry) >= spec.retry &&
    (status.phase !== 'Suspended' || spec.suspend)
  );
}

/** The stored status with this verdict. */
export function withVerdict(
  { metadata, status = {} }: FleetJob,
  { phase, reason, message }: Verdict,
): FleetJobStatus {
  const truths = {
    Progressing: phase === 'Running' && reason !== WAITING_FOR_DEVICES,
    Complete: phase === 'Succeeded',
    Failed: phase === 'Failed',
  };
  const conditions = Object.entries(truths).map(([type, holds]) => ({
    type,
    status: truth(holds),
    reason,
    message: printable(message, 1024),
  }));
  return {
    ...status,
    observedGeneration: metadata.generation,
    phase,
    conditions: mergeConditions(status.conditions, conditions),
    completionTime: isFinal(phase) ? (status.completionTime ?? timestamp()) : undefined,
  };
}

export function jobStatus({ job, record, retry, waitingFor }: Rollout, verdict: Verdict): FleetJobStatus {
  const { waiting, running, succeeded, failed } = record.counts;
  const failures = (failed > 0 ? record.groups() : [])
    .flatMap(({ failure, devices }) =>
      failure ? { ...failure, count: devices.length, devices: devices.slice(0, SHOWN.devices) } : [],
    )
    .sort((a, b) => b.count - a.count);
  return {
    ...withVerdict(job, verdict),
    ...record.counts,
    targeted: waiting + running + succeeded + failed,
    observedRetry: retry,
    waitingFor: Object.keys(waitingFor).length > 0 ? waitingFor : undefined,
    failures: failed > 0 ? failures.slice(0, SHOWN.failures) : undefined,
    record: record.toStored(),
  };
}
