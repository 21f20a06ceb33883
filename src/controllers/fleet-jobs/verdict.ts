import { isStockDevice } from '../../resources/stock-dialects.ts';
import type { Cause } from '../../formats/cause.ts';
import { conditionOf } from '../../kube/conditions.ts';
import { latestTimeOf } from '../../kube/objects.ts';
import { MAX_JOB_DEVICES, type FleetJob } from '../../resources/fleet-job.ts';
import { QUEUED } from '../../resources/names.ts';
import { hindranceOf, hasBegun } from '../../fleet/outcome.ts';
import { isAbsent, isAsleep } from '../../fleet/store/entry.ts';
import { obstacleOf } from './obstacles.ts';
import type { Rollout, Underway } from './rollout.ts';
import { ASLEEP, OFFLINE } from './targets.ts';
import { nextRolloutStep, type HaltReason, type RolloutStep } from '../../rollout/rule.ts';

/** The job can do nothing until a device returns or changes. */
export const WAITING_FOR_DEVICES = 'WaitingForDevices';

/** No pod of the job can start, and no other device would do better. */
export const PODS_WAITING = 'PodsWaiting';

/** For a stock device to download its firmware over a slow link, and to boot. */
const REBOOT_MS = 15 * 60_000;

export interface Verdict extends Cause {
  phase: 'Running' | 'Suspended' | 'Halted' | 'Succeeded' | 'Failed';
  /** How many more devices may start now. */
  slots?: number;
}

export const devices = (count: number): string => `${count} ${count === 1 ? 'device' : 'devices'}`;

export function deadlineOf({ metadata, spec }: FleetJob): number {
  return latestTimeOf(metadata.creationTimestamp) + (spec.activeDeadlineSeconds ?? Infinity) * 1000;
}

/** A pod still shows these briefly after its device is back. */
const LINK_WAITS = new Set([OFFLINE, ASLEEP]);

const LATE: Verdict = {
  phase: 'Failed',
  reason: 'DeadlineExceeded',
  message: 'its deadline passed before every device had run it',
};

const SUSPENDED: Verdict = { phase: 'Suspended', reason: 'Suspended', message: 'spec.suspend is set' };

function tally({ job, record }: Rollout): Verdict {
  const { succeeded, failed } = record.counts;
  if (failed > 0)
    return { phase: 'Failed', reason: 'DevicesFailed', message: `it failed on ${devices(failed)}` };
  return succeeded > 0
    ? { phase: 'Succeeded', reason: 'Completed', message: `it succeeded on ${devices(succeeded)}` }
    : {
        phase: 'Failed',
        reason: 'NoDevices',
        message: `no device of namespace ${job.metadata.namespace} matches`,
      };
}

function ending(rollout: Rollout, now: number): Verdict | undefined {
  const { job, record, isOverfull } = rollout;
  const { waiting, running, failed } = record.counts;
  if (isOverfull)
    return {
      phase: 'Failed',
      reason: 'TooManyDevices',
      message: `over ${MAX_JOB_DEVICES} devices match; divide them among several jobs`,
    };
  if (now < deadlineOf(job))
    return waiting + running > 0 || job.spec.includeNewDevices ? undefined : tally(rollout);
  // The devices that it stopped at its deadline have failed for that reason.
  const wasCutShort = failed > 0 && conditionOf(job.status?.conditions, 'Failed')?.reason === LATE.reason;
  return waiting + running > 0 || wasCutShort ? LATE : tally(rollout);
}

/** Its device may be unable even to record the stop, so that is not waited for. */
function isGivenUp({ pod }: Underway): boolean {
  return pod?.metadata.deletionTimestamp !== undefined && obstacleOf(pod) !== undefined;
}

/** What keeps each pod that is getting nowhere, unless it is about to make way for another device. */
function hindrances(rollout: Rollout, awake: Underway[]): string[] {
  return awake.flatMap(({ device, pod }) => {
    const obstacle = obstacleOf(pod);
    const makesWay = obstacle && rollout.deferrals.accepts(obstacle) && rollout.waiting(QUEUED).size > 0;
    const hindrance = pod && !makesWay && hindranceOf(pod);
    return hindrance && !LINK_WAITS.has(hindrance.reason) ? `${device}: ${hindrance.message}` : [];
  });
}

function halted({ job, record }: Rollout, reason: HaltReason): Verdict {
  const message =
    reason === 'CanaryFailed'
      ? 'a canary failed; retry it, or set rollout.canary to 0 and raise rollout.maxFailures'
      : `it failed on ${devices(record.counts.failed)}; retry those, or raise rollout.maxFailures from ${job.spec.rollout.maxFailures}`;
  return { phase: 'Halted', reason, message };
}

/** The devices that the rollout rule counts, beside those that are done. */
interface InFlight {
  /** Connected or asleep, with a pod. */
  present: Underway[];
  /** Those, the devices whose pod is being created, and those that are expected back. */
  count: number;
  vanished: Underway[];
}

/** A stock device goes offline to restart or update. 0 for any other, and for one that is not away with its job. */
export function expectedBackBy({ entry, pod }: Underway): number {
  const { agent, connection } = entry?.device?.status ?? {};
  const isAway = isStockDevice(agent) && isAbsent(entry) && pod && hasBegun(pod);
  return isAway ? Date.parse(connection?.since ?? '') + REBOOT_MS : 0;
}

function inFlightOf({ record, starting, underway }: Rollout, now: number): InFlight {
  const isExpected = (each: Underway): boolean => expectedBackBy(each) > now;
  const present = underway.filter((each) => !isAbsent(each.entry) && !isGivenUp(each));
  const creating = [...starting].filter((device) => record.runs.get(device)?.state === 'waiting');
  const away = underway.filter(({ entry, pod }) => isAbsent(entry) && pod && hasBegun(pod));
  const count = present.length + creating.length + away.filter(isExpected).length;
  return { present, count, vanished: away.filter((each) => !isExpected(each)) };
}

function progress(
  rollout: Rollout,
  { present, count: active, vanished }: InFlight,
  { slots, isCanary }: RolloutStep,
): Verdict {
  const running = (reason: string, message: string): Verdict => ({
    phase: 'Running',
    reason,
    message,
    slots,
  });
  const dormant = present.filter(({ entry }) => isAsleep(entry)).length;
  const stuck = hindrances(
    rollout,
    present.filter(({ entry }) => !isAsleep(entry)),
  );
  const mayStart =
    rollout.waiting(QUEUED).size > 0 ? slots + dormant > 0 : slots > 0 && rollout.waiting(ASLEEP).size > 0;
  if (stuck[0] && stuck.length === active - dormant && !mayStart) return running(PODS_WAITING, stuck[0]);
  if (active > dormant || mayStart)
    return isCanary ? running('Canary', 'the canary goes first') : running('Rolling', 'it is running');
  return running(
    WAITING_FOR_DEVICES,
    isCanary && vanished[0]
      ? `the canary ${vanished[0].device} went offline while it ran; set rollout.canary to 0 to go on without it`
      : `it goes on when a device ${dormant > 0 ? 'wakes' : 'becomes available'}`,
  );
}

/** Where the job stands as a whole, and why. */
export function judge(rollout: Rollout, now: number): Verdict {
  const final = ending(rollout, now);
  if (final) return final;
  const { job, record } = rollout;
  const inFlight = inFlightOf(rollout, now);
  // Its new firmware may be what keeps a stock device away, so no other gets its slot.
  const overdue = inFlight.vanished.filter((each) => expectedBackBy(each) > 0).length;
  const step = nextRolloutStep(job.spec.rollout, {
    succeeded: record.counts.succeeded,
    failed: record.counts.failed,
    inFlight: inFlight.count + overdue,
    vanished: inFlight.vanished.length - overdue,
  });
  if (step.halt) return halted(rollout, step.halt);
  return job.spec.suspend ? SUSPENDED : progress(rollout, inFlight, step);
}
