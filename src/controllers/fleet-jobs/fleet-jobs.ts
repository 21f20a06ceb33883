import { conditionOf } from '../../kube/conditions.ts';
import { ignoring, NOT_FOUND } from '../../kube/errors.ts';
import { Indexer } from '../../kube/indexer.ts';
import { keyOf, type Pod } from '../../kube/objects.ts';
import { pathOf } from '../../kube/paths.ts';
import { isOver } from '../../kube/pod-facts.ts';
import { flawIn } from '../../kube/spec-shape.ts';
import { WorkQueue } from '../../kube/work-queue.ts';
import type { FleetJob } from '../../resources/fleet-job.ts';
import { messageOf } from '../../telemetry/logger.ts';
import type { Fleet } from '../../fleet/fleet.ts';
import { hasFinalizer, occasionOf, ownerKeyOf, release, withdraw } from '../../fleet/once-pod.ts';
import { JobRunner } from './job-runner.ts';
import { isFinal, isObserved, withVerdict } from './job-status.ts';
import { BEGUN_ANNOTATION, markBegun, removeJob, storeStatus } from './job-writes.ts';
import { JobRecord } from './job-record.ts';
import { templateOf } from './targets.ts';

/** Changes that come within this time make one step. */
const GATHER_MS = 10;
const NO_RECORD = `it has begun before, and its record is missing, as after a restore without status; to run it anew on every device, remove the annotation ${BEGUN_ANNOTATION}`;

const ownerUidOf = ({ metadata }: Pod): string | undefined =>
  metadata.ownerReferences?.find(({ kind }) => kind === 'FleetJob')?.uid;

/** The record that a job had before a restore of etcd took it back. */
function lostRecord(job: FleetJob | undefined, previous: FleetJob | undefined): JobRecord | undefined {
  if (!job || !previous?.status?.record) return undefined;
  if (BigInt(job.metadata.resourceVersion) >= BigInt(previous.metadata.resourceVersion)) return undefined;
  try {
    return JobRecord.from(previous.status.record);
  } catch {
    return undefined;
  }
}

/** Nothing but a change of its spec can move it. */
function isAtRest(job: FleetJob): boolean {
  return isFinal(job.status?.phase) && !job.status?.running && isObserved(job);
}

/** Runs every FleetJob, releases their pods, and removes those whose time is up. */
export class FleetJobs {
  readonly #fleet: Fleet;
  readonly #queue: WorkQueue;
  readonly #releases: WorkQueue;
  readonly #runners = new Map<string, JobRunner>();
  readonly #lostRecords = new Map<string, JobRecord>();
  /** The keys of the pods that have our finalizer, by job. */
  readonly #podsByJob = new Indexer<string>();

  constructor(fleet: Fleet) {
    const { log, pods, fleetJobs, store } = fleet;
    this.#fleet = fleet;
    this.#queue = new WorkQueue({
      name: 'fleet-jobs',
      concurrency: 4,
      log,
      reconcile: (key) => this.#reconcile(key),
    });
    this.#releases = new WorkQueue({
      name: 'fleet-job-pods',
      concurrency: 4,
      log,
      reconcile: (key) => this.#releasePod(key),
    });
    fleetJobs.onChange((job, previous) => {
      const key = keyOf((job ?? previous) as FleetJob);
      const lost = lostRecord(job, previous);
      if (lost) this.#lostRecords.set(key, lost);
      if (!job) this.#lostRecords.delete(key);
      this.#queue.add(key);
    }, fleet.term);
    pods.onChange((pod, previous) => {
      if (previous && hasFinalizer(previous)) this.#note(previous, 'delete');
      if (pod && hasFinalizer(pod)) this.#note(pod, 'add');
    }, fleet.term);
    store.onChange((entry, previous) => {
      const namespace = (entry ?? previous)?.device?.metadata.namespace;
      for (const [key, { rollout }] of this.#runners)
        if (rollout.job.metadata.namespace === namespace) this.#queue.addAfter(key, GATHER_MS);
    });
  }

  async run(signal: AbortSignal): Promise<void> {
    await Promise.all([this.#queue.run(signal), this.#releases.run(signal)]);
  }

  #note(pod: Pod, change: 'add' | 'delete'): void {
    const key = ownerKeyOf(pod, 'FleetJob');
    if (!key) return;
    this.#podsByJob[change](key, keyOf(pod));
    this.#runners.get(key)?.rollout.touch(occasionOf(pod).device);
    // A job that is at rest has released them all, and need not do so again for each.
    if (change === 'add' || this.#runners.has(key)) this.#queue.addAfter(key, GATHER_MS);
  }

  async #reconcile(key: string): Promise<void> {
    const job = this.#fleet.fleetJobs.get(key);
    if (job && isFinal(job.status?.phase) && isObserved(job)) await this.#expire(key, job);
    if (job && !job.metadata.deletionTimestamp && !isAtRest(job)) return this.#advance(key, job);
    this.#runners.delete(key);
    for (const pod of this.#podsByJob.get(key)) this.#releases.add(pod);
  }

  async #advance(key: string, known: FleetJob): Promise<void> {
    const isUnmarked = known.status?.record && !known.metadata.annotations?.[BEGUN_ANNOTATION];
    const job = isUnmarked ? await markBegun(this.#fleet, known) : known;
    const runner = await this.#runnerFor(key, job);
    if (!runner || !(await this.#step(key, runner, job))) return;
    // While it is busy, that write for each pod would only slow it down.
    const isBusy = conditionOf(job.status?.conditions, 'Progressing')?.status === 'True';
    for (const pod of [...this.#podsByJob.get(key)].flatMap((each) => this.#fleet.pods.get(each) ?? [])) {
      const isSpare =
        ownerUidOf(pod) !== job.metadata.uid ||
        ((pod.metadata.deletionTimestamp ?? !isBusy) && runner.hasRecorded(pod));
      if (isSpare) this.#releases.add(keyOf(pod));
    }
  }

  async #step(key: string, runner: JobRunner, job: FleetJob): Promise<boolean> {
    const lost = this.#lostRecords.get(key);
    if (lost) runner.rollout.recall(lost);
    const isStored = await runner.step(job);
    if (isStored && this.#lostRecords.get(key) === lost) this.#lostRecords.delete(key);
    return isStored;
  }

  async #runnerFor(key: string, job: FleetJob): Promise<JobRunner | undefined> {
    const known = this.#runners.get(key);
    if (known?.isFor(job)) return known;
    this.#runners.delete(key);
    const flaw = flawIn(templateOf(job).spec);
    if (flaw) {
      const verdict = {
        phase: 'Failed',
        reason: 'InvalidTemplate',
        message: `template.spec.${flaw}`,
      } as const;
      await storeStatus(this.#fleet, job, withVerdict(job, verdict));
      return undefined;
    }
    let message = NO_RECORD;
    try {
      if (job.status?.record ?? !job.metadata.annotations?.[BEGUN_ANNOTATION]) {
        const wake = (delayMs: number): void => this.#queue.addAfter(key, Math.max(delayMs, GATHER_MS));
        return this.#runners.set(key, new JobRunner(job, this.#fleet, wake)).get(key);
      }
    } catch (error) {
      message = `its record cannot be read (${messageOf(error)}), so it is unknown where it has run`;
    }
    await storeStatus(this.#fleet, job, withVerdict(job, { phase: 'Halted', reason: 'RecordLost', message }));
    return undefined;
  }

  async #expire(key: string, job: FleetJob): Promise<void> {
    const { ttlSecondsAfterFinished: seconds } = job.spec;
    if (seconds === undefined) return;
    const leftMs = Date.parse(job.status?.completionTime ?? '') + seconds * 1000 - Date.now();
    if (leftMs > 0) this.#queue.addAfter(key, leftMs);
    else await removeJob(this.#fleet, job);
  }

  /** A pod that outlives its job is stopped, which is how a job is cancelled. One that was orphaned runs on. */
  async #releasePod(key: string): Promise<void> {
    const pod = this.#fleet.pods.get(key);
    if (!pod || !hasFinalizer(pod)) return;
    const uid = ownerUidOf(pod);
    const job = uid && (await this.#jobOf(pod, uid));
    const isLeftRunning = uid && !isOver(pod) && !pod.metadata.deletionTimestamp;
    // The watch brings it back here.
    if (isLeftRunning && (!job || isAtRest(job))) return withdraw(this.#fleet, pod);
    if (isLeftRunning && job && !job.metadata.deletionTimestamp) return;
    await release(this.#fleet, pod);
  }

  /** The watch of pods may be ahead of that of jobs, and a release cannot be undone. */
  async #jobOf(pod: Pod, uid: string): Promise<FleetJob | undefined> {
    const [namespace, name] = ownerKeyOf(pod, 'FleetJob')?.split('/') ?? [];
    const known = this.#fleet.fleetJobs.get(`${namespace}/${name}`);
    if (known?.metadata.uid === uid) return known;
    const job = await ignoring(
      [NOT_FOUND],
      this.#fleet.client.get<FleetJob>(pathOf('fleetjobs', { namespace, name })),
    );
    if (job?.metadata.uid === uid) throw new Error('the watch has yet to bring its FleetJob');
    return undefined;
  }
}
