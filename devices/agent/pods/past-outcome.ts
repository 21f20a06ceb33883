import { INTERRUPTED, KILLED_CODE } from '../../../src/protocol/vocabulary.ts';
import type { PastOutcome } from './job-history.ts';
import { now } from './timestamp.ts';
import type { ContainerRecord, PodRecord } from './pod-record.ts';

export const RAN_BEFORE =
  'it ran here before the cluster went back in time, as after a restore of etcd; it was not started again';

/** What is worth keeping of a job whose pod is dropped. Undefined if nothing of it has run. */
export function pastOutcomeOf({ containers, finished, failure }: PodRecord): PastOutcome | undefined {
  const begun = Object.entries(containers).flatMap(([name, { restartCount, run, ended }]) => {
    const startedAt = run?.began.clockMs;
    const cutOff = startedAt && {
      exitCode: KILLED_CODE,
      reason: INTERRUPTED,
      startedAt,
      finishedAt: Date.now(),
    };
    const last = cutOff || ended;
    return last
      ? [[name, { restartCount, crashes: 0, ended: { ...last, message: undefined } }] as const]
      : [];
  });
  if (begun.length === 0) return undefined;
  return {
    failure: finished ? failure : { reason: INTERRUPTED, message: RAN_BEFORE },
    containers: Object.fromEntries(begun),
  };
}

/** Makes a new pod's record that of one that has ended so. */
export function withPastOutcome(record: PodRecord, { failure, containers }: PastOutcome): PodRecord {
  const explained = Object.entries(containers).map(([name, container]): [string, ContainerRecord] => [
    name,
    { ...container, ended: container.ended && { ...container.ended, message: RAN_BEFORE } },
  ]);
  return {
    ...record,
    permittedAt: now(),
    stopGraceSeconds: 0,
    failure,
    containers: Object.fromEntries(explained),
  };
}
