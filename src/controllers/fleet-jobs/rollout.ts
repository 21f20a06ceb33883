import { Indexer } from '../../kube/indexer.ts';
import type { Pod } from '../../kube/objects.ts';
import { MAX_JOB_DEVICES, type FleetJob } from '../../resources/fleet-job.ts';
import { QUEUED } from '../../resources/names.ts';
import type { Fleet } from '../../fleet/fleet.ts';
import { podOf, type RunRef } from '../../fleet/once-pod.ts';
import { outcomeOf, type Outcome } from '../../fleet/outcome.ts';
import { isAbsent, type FleetEntry } from '../../fleet/store/entry.ts';
import { Snapshot } from '../../fleet/store/snapshot.ts';
import { Deferrals } from './deferrals.ts';
import { JobRecord, type Run } from './job-record.ts';
import { lackOfRoom } from './obstacles.ts';
import { awaitedBy, isTarget } from './targets.ts';

export interface Underway {
  device: string;
  /** Undefined if it has vanished. */
  pod: Pod | undefined;
  entry: FleetEntry | undefined;
}

/** One job's record, kept in step with its pods and its devices at the cost of what has changed. It does no I/O. */
export class Rollout {
  readonly record: JobRecord;
  /** Devices whose pod is being created. The record has them as waiting, since a crash may leave them so. */
  readonly starting = new Set<string>();
  readonly deferrals = new Deferrals();
  /** Devices that could not start it before, and that nothing else keeps from another try. */
  readonly deferred = new Set<string>();
  job: FleetJob;
  /** The `spec.retry` that the record has taken in. */
  retry: number;
  /** More devices match than the record can hold. */
  isOverfull = false;
  readonly #fleet: Pick<Fleet, 'pods' | 'store'>;
  readonly #matching: Snapshot;
  readonly #touched = new Set<string>();
  readonly #running = new Map<string, Pod | undefined>();
  readonly #waiting = new Indexer<string>();
  readonly #awaited = new Map<string, string>();
  #takesNewDevices: boolean;

  /** Throws if the job's record cannot be read. */
  constructor(job: FleetJob, fleet: Pick<Fleet, 'pods' | 'store'>) {
    const { record: stored, observedRetry = job.spec.retry } = job.status ?? {};
    this.job = job;
    this.retry = observedRetry;
    this.record = stored ? JobRecord.from(stored) : new JobRecord();
    this.#takesNewDevices = !stored;
    this.#fleet = fleet;
    this.#matching = new Snapshot(fleet.store, (entry) => isTarget(job, entry));
    for (const device of this.record.runs.keys()) this.#touched.add(device);
  }

  get underway(): Underway[] {
    return [...this.#running].map(([device, pod]) => ({ device, pod, entry: this.entryOf(device) }));
  }

  /** How many wait, by reason. */
  get waitingFor(): Record<string, number> {
    return Object.fromEntries(
      [...this.#waiting.keys()].map((reason) => [reason, this.#waiting.get(reason).size]),
    );
  }

  waiting(reason: string): ReadonlySet<string> {
    return this.#waiting.get(reason);
  }

  entryOf(device: string): FleetEntry | undefined {
    return this.#fleet.store.get(`${this.job.metadata.namespace}/${device}`);
  }

  occasionOf(device: string): RunRef {
    return { kind: 'FleetJob', owner: this.job, device, attempt: this.record.runs.get(device)?.attempt ?? 0 };
  }

  /** Has the next `catchUp` look at the device. */
  touch(device: string): void {
    this.#touched.add(device);
  }

  catchUp(job: FleetJob): void {
    const opensUp = job.spec.includeNewDevices && !this.job.spec.includeNewDevices;
    this.job = job;
    if (job.spec.retry > this.retry) this.#retryFailed();
    this.retry = job.spec.retry;
    const changed = this.#matching.refresh();
    for (const key of opensUp ? [...changed, ...this.#matching.values().map((entry) => entry.key)] : changed)
      this.#touched.add(key.slice(key.indexOf('/') + 1));
    for (const device of this.#touched) this.#review(device);
    this.#touched.clear();
    this.#takesNewDevices = false;
  }

  settle(device: string, outcome: Outcome): void {
    const { attempt } = this.occasionOf(device);
    if (outcome === 'succeeded') this.deferrals.noteSuccess(device);
    if (outcome === 'withdrawn') this.record.set(device, { state: 'waiting', attempt: attempt + 1 });
    else if (outcome === 'succeeded') this.record.set(device, { state: outcome, attempt });
    else this.record.set(device, { state: 'failed', attempt, failure: outcome });
    this.#review(device);
  }

  /** Takes in the runs of a later record, which a restore of the cluster has lost. */
  recall(later: JobRecord): void {
    for (const [device, run] of later.runs) {
      const { attempt = 0, state = 'waiting' } = this.record.runs.get(device) ?? {};
      const isFurther =
        run.attempt > attempt || (run.attempt === attempt && state !== 'succeeded' && state !== 'failed');
      if (!isFurther || run.state === 'waiting' || run.state === 'skipped') continue;
      this.record.set(device, run);
      this.#touched.add(device);
    }
  }

  #retryFailed(): void {
    for (const [device, { state, attempt }] of this.record.runs) {
      if (state !== 'failed') continue;
      this.record.set(device, { state: 'waiting', attempt: attempt + 1 });
      this.#touched.add(device);
    }
  }

  #review(device: string): void {
    this.#waiting.delete(this.#awaited.get(device) ?? '', device);
    this.#awaited.delete(device);
    this.#running.delete(device);
    this.deferred.delete(device);
    const run = this.record.runs.get(device) ?? this.#admit(device);
    if (!run || run.state === 'succeeded' || run.state === 'failed') return;
    const pod = podOf(this.#fleet, this.occasionOf(device));
    const outcome = pod && this.#outcomeOf(device, pod);
    if (outcome) return this.settle(device, outcome);
    if (!pod && run.state !== 'running') return this.#wait(device, run);
    this.record.set(device, { ...run, state: 'running' });
    this.#running.set(device, pod);
  }

  #outcomeOf(device: string, pod: Pod): Outcome | undefined {
    const obstacle = lackOfRoom(pod);
    if (!obstacle) return outcomeOf(pod, isAbsent(this.entryOf(device)));
    this.deferrals.add(device, this.occasionOf(device).attempt, obstacle);
    return 'withdrawn';
  }

  #admit(device: string): Run | undefined {
    if (!(this.#takesNewDevices || this.job.spec.includeNewDevices) || !this.#matches(device))
      return undefined;
    this.isOverfull ||= this.record.runs.size >= MAX_JOB_DEVICES;
    return this.isOverfull ? undefined : { state: 'waiting', attempt: 0 };
  }

  #matches(device: string): boolean {
    return this.#matching.get(`${this.job.metadata.namespace}/${device}`) !== undefined;
  }

  #wait(device: string, run: Run): void {
    if (run.state === 'skipped' && this.job.status?.completionTime) return;
    const entry = this.entryOf(device);
    // A Node that is being made anew briefly lacks the labels that decide.
    const isWanted =
      entry !== undefined && (this.#matches(device) || (!entry.node && run.state === 'waiting'));
    this.record.set(device, { ...run, state: isWanted ? 'waiting' : 'skipped' });
    if (!isWanted || this.starting.has(device)) return;
    const awaited = awaitedBy(this.job, entry);
    const reason = (awaited === QUEUED && this.deferrals.reasonOf(device)) || awaited;
    if (reason !== awaited) this.deferred.add(device);
    this.#awaited.set(device, reason);
    this.#waiting.add(reason, device);
  }
}
