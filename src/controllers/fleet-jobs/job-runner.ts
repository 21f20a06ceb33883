import { conditionOf } from '../../kube/conditions.ts';
import { subjectOf } from '../../kube/events.ts';
import type { Pod } from '../../kube/objects.ts';
import { printable } from '../../protocol/text.ts';
import type { EdgeDevice } from '../../resources/edge-device.ts';
import type { FleetJob } from '../../resources/fleet-job.ts';
import { QUEUED } from '../../resources/names.ts';
import { messageOf } from '../../telemetry/logger.ts';
import type { Fleet } from '../../fleet/fleet.ts';
import { createOnce, lookFor, occasionOf, withdraw } from '../../fleet/once-pod.ts';
import { isHopeless, hasBegun, POD_LOST } from '../../fleet/outcome.ts';
import { isAbsent, isAsleep, type FleetEntry } from '../../fleet/store/entry.ts';
import { jobStatus } from './job-status.ts';
import { storeStatus } from './job-writes.ts';
import type { Run } from './job-record.ts';
import { hasDiskPressure, obstacleOf } from './obstacles.ts';
import { Rollout } from './rollout.ts';
import { ASLEEP, templateOf } from './targets.ts';
import { deadlineOf, expectedBackBy, judge, type Verdict } from './verdict.ts';

/** Counts alone are stored no more often than this. */
const STORE_INTERVAL_MS = 1000;
const REFUSED_FOR_MS = 2000;

/**
 * Takes one job forward. A device runs it at most once, whenever the gateway dies: its pod has a name
 * that cannot be created twice, and cannot be removed until the stored record has its outcome.
 */
export class JobRunner {
  readonly rollout: Rollout;
  readonly #fleet: Fleet;
  readonly #wake: (delayMs: number) => void;
  /** The record as the cluster has it, in both forms. */
  #stored: { data: string | undefined; runs: ReadonlyMap<string, Run> };
  #storedAt = -Infinity;
  /** Why the last pod was not created, if that may pass. Until one is, they are tried one at a time. */
  #setback: { message: string; until: number } | undefined;

  /** Throws if the job's record cannot be read. */
  constructor(job: FleetJob, fleet: Fleet, wake: (delayMs: number) => void) {
    this.rollout = new Rollout(job, fleet);
    this.#fleet = fleet;
    this.#wake = wake;
    this.#stored = { data: job.status?.record?.data, runs: new Map(this.rollout.record.runs) };
  }

  /** False if someone else has written the record, which then overrules what we know. */
  isFor(job: FleetJob): boolean {
    return (
      job.metadata.uid === this.rollout.job.metadata.uid && job.status?.record?.data === this.#stored.data
    );
  }

  hasRecorded(pod: Pod): boolean {
    const { device, attempt } = occasionOf(pod);
    const run = this.#stored.runs.get(device);
    return run?.attempt !== attempt
      ? (run?.attempt ?? 0) > attempt
      : run.state === 'succeeded' || run.state === 'failed';
  }

  /** Resolves to whether the stored status is now up to date. */
  async step(job: FleetJob): Promise<boolean> {
    const { rollout } = this;
    rollout.catchUp(job);
    for (const { device, pod } of rollout.underway) {
      if (!pod && !(await lookFor(this.#fleet, rollout.occasionOf(device)))) rollout.settle(device, POD_LOST);
    }
    const verdict = this.#judge();
    // Whom it is for is on record before any of them runs it.
    if (job.status?.record) this.#start(verdict.slots ?? 0);
    await this.#withdrawUnwanted(verdict);
    await this.#deferBlocked(verdict);
    if (Date.now() < deadlineOf(job)) this.#wake(deadlineOf(job) - Date.now());
    const backBy = Math.min(...rollout.underway.map(expectedBackBy).filter((time) => time > Date.now()));
    if (backBy < Infinity) this.#wake(backBy - Date.now());
    return this.#store(verdict);
  }

  #judge(): Verdict {
    const verdict = judge(this.rollout, Date.now());
    if (!this.#setback || !verdict.slots) return verdict;
    const waitMs = this.#setback.until - performance.now();
    if (waitMs > 0) this.#wake(waitMs);
    const slots = waitMs > 0 || this.rollout.starting.size > 0 ? 0 : Math.min(1, verdict.slots);
    const isKept = this.rollout.record.counts.waiting > 0;
    return isKept ? { ...verdict, reason: 'PodsRefused', message: this.#setback.message, slots } : verdict;
  }

  #start(slots: number): void {
    let left = slots;
    for (const device of left > 0 ? this.#candidates() : []) {
      void this.#create(device);
      if (--left <= 0) return;
    }
  }

  /** Those that are likely to hold a slot without using it get only the slots that no other wants. */
  *#candidates(): Generator<string> {
    const { rollout } = this;
    const shortOfDisk: string[] = [];
    for (const device of rollout.waiting(QUEUED)) {
      if (hasDiskPressure(rollout.entryOf(device))) shortOfDisk.push(device);
      else yield device;
    }
    yield* shortOfDisk;
    yield* this.#dueAgain();
    yield* rollout.waiting(ASLEEP);
  }

  /** The deferred devices whose time has come, the longest overdue first. It has us woken for the next. */
  #dueAgain(): string[] {
    const { deferred, deferrals } = this.rollout;
    const waits = [...deferred].map((device) => ({ device, waitMs: deferrals.waitMs(device) }));
    const next = waits.sort((a, b) => a.waitMs - b.waitMs).find(({ waitMs }) => waitMs > 0);
    if (next) this.#wake(next.waitMs);
    return waits.filter(({ waitMs }) => waitMs <= 0).map(({ device }) => device);
  }

  /** A pod that cannot start keeps its slot until another device wants that. It then goes, or it could start without one. */
  async #deferBlocked({ phase, slots = 0 }: Verdict): Promise<void> {
    const { rollout } = this;
    if (phase !== 'Running' || slots > 0) return;
    let wanted = rollout.waiting(QUEUED).size || this.#dueAgain().length;
    for (const { device, pod } of rollout.underway) {
      const obstacle = obstacleOf(pod);
      if (!pod || !obstacle || pod.metadata.deletionTimestamp || !rollout.deferrals.accepts(obstacle))
        continue;
      if (wanted-- <= 0) return;
      if (rollout.deferrals.add(device, occasionOf(pod).attempt, obstacle)) {
        const message = `${device} cannot start it, and is tried again later: ${printable(obstacle.message, 512)}`;
        this.#fleet.events.record(subjectOf('FleetJob', rollout.job), {
          type: 'Warning',
          reason: 'DeviceDeferred',
          message,
        });
      }
      await withdraw(this.#fleet, pod);
    }
  }

  async #create(device: string): Promise<void> {
    const { rollout } = this;
    const order = {
      ...rollout.occasionOf(device),
      template: templateOf(rollout.job),
      on: rollout.entryOf(device)?.device as EdgeDevice,
    };
    rollout.starting.add(device);
    rollout.touch(device);
    const refusal = await createOnce(this.#fleet, order).catch((error: unknown) => ({
      reason: '',
      message: messageOf(error),
      isPassing: true,
    }));
    this.#setback = refusal?.isPassing
      ? { ...refusal, until: performance.now() + REFUSED_FOR_MS }
      : undefined;
    rollout.starting.delete(device);
    if (refusal && !refusal.isPassing) rollout.settle(device, refusal);
    rollout.touch(device);
    this.#wake(0);
  }

  /** A pod that has yet to begin would otherwise do so whenever its device is back, whatever the rollout says. */
  async #withdrawUnwanted({ phase, slots = 0 }: Verdict): Promise<void> {
    const isCrowded = slots <= 0 && this.rollout.waiting(QUEUED).size > 0;
    const isUnwanted = (pod: Pod, entry: FleetEntry | undefined): boolean => {
      if (phase === 'Failed' || isHopeless(pod)) return true;
      if (hasBegun(pod)) return false;
      return isAbsent(entry) || phase !== 'Running' || (isCrowded && isAsleep(entry));
    };
    const unwanted = this.rollout.underway.flatMap(({ pod, entry }) =>
      pod && isUnwanted(pod, entry) ? pod : [],
    );
    await Promise.all(unwanted.map((pod) => withdraw(this.#fleet, pod)));
  }

  async #store(verdict: Verdict): Promise<boolean> {
    const { job, record } = this.rollout;
    // Each of those wakes us, and may still bring a pod that the record must have.
    if (verdict.phase !== 'Running' && this.rollout.starting.size > 0) return false;
    const isNews =
      conditionOf(job.status?.conditions, 'Progressing')?.reason !== verdict.reason ||
      job.status?.observedGeneration !== job.metadata.generation;
    const waitMs = this.#storedAt + STORE_INTERVAL_MS - performance.now();
    if (waitMs > 0 && !isNews) {
      this.#wake(waitMs);
      return false;
    }
    const status = jobStatus(this.rollout, verdict);
    const runs = new Map(record.runs);
    this.#storedAt = performance.now();
    await storeStatus(this.#fleet, job, status);
    this.#stored = { data: status.record?.data, runs };
    return true;
  }
}
