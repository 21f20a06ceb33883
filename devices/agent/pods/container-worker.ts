import { setTimeout as sleep } from 'node:timers/promises';
import { backOffAfter, waitingState } from '../../../src/lifecycle/back-off.ts';
import type { ContainerSpec, ContainerState, PodSpec } from '../../../src/lifecycle/model.ts';
import { isDone, MIN_GRACE_MS } from '../../../src/lifecycle/next-step.ts';
import { isService } from '../../../src/lifecycle/restart-policy.ts';
import { logEnding, outputEnding } from '../../../src/logs/read-log.ts';
import type { wire } from '../../../src/protocol/envelope.ts';
import { INTERRUPTED, KILLED_CODE, START_ERROR_CODE } from '../../../src/protocol/vocabulary.ts';
import { CommandError } from '../../client/device.ts';
import { withHostAddresses } from './address-marks.ts';
import { bootId } from '../../system/system-info.ts';
import { ContainerRun } from './container-run.ts';
import { now } from './timestamp.ts';
import type { ContainerRecord, RunRecord, Termination } from './pod-record.ts';
import { CannotStart, type Ending, type Instance, type RunId, type Runtime, type Start } from './runtime.ts';
import type { Shutdowns } from './shutdowns.ts';

const RETRY_MS = 5000;
/** A start that is this quick has stored the pod's record itself. */
export const QUICK_START_MS = 200;
/** What a kubelet reports for a container that a reboot ended. */
const LOST_SERVICE = { exitCode: 255, reason: 'Unknown' };
const LOST_JOB = { exitCode: KILLED_CODE, reason: INTERRUPTED };
const CAUSES = { lost: 'it was cut off, as by a power cut', shutdown: 'a shutdown of the device cut it off' };

/** An exit that a shutdown caused is not the container's own, whatever its code. */
type Verdict = Ending | { kind: 'shutdown'; at: number };

/** What a container's worker needs of its pod. */
export interface PodContext {
  readonly runtime: Runtime;
  readonly spec: wire.PodSpec;
  readonly lifecycleSpec: PodSpec;
  readonly shutdowns: Pick<Shutdowns, 'watch' | 'haveCaused'> | undefined;
  /** Its record is no longer this agent's to change. */
  readonly isReleased: boolean;
  /** Its record may be from before a run, and no gateway has said otherwise. */
  readonly isInDoubt: boolean;
  /** Until when its jobs wait for a gateway to say so, by performance.now(). */
  readonly jobsWaitUntil: number;
  /** Stores the pod's record now, or throws. */
  save(): void;
  /** Has the pod take its next step: soon, or after the delay. */
  wake(delayMs?: number): void;
  note(container: string, ...event: Parameters<Start['note']>): void;
}

/** One container of a pod, through all its restarts. It starts the runs that the life cycle asks for, and records their ends. */
export class ContainerWorker {
  readonly name: string;
  readonly record: ContainerRecord;
  run: ContainerRun | undefined;
  readonly #pod: PodContext;
  #starting: { settled: Promise<void>; since: number; cancel: AbortController } | undefined;
  #obstacle: { reason: string; message: string } | undefined;
  #backOff = { delayMs: 0, until: 0 };

  constructor(name: string, record: ContainerRecord, pod: PodContext) {
    this.name = name;
    this.record = record;
    this.#pod = pod;
    if (record.run) this.#attend(pod.runtime.adopt(this.#id, record.run.handle), true);
  }

  get spec(): wire.ContainerSpec {
    return this.#pod.spec.containers.find(({ name }) => name === this.name) as wire.ContainerSpec;
  }

  /** Its times are by performance.now(). */
  get state(): ContainerState {
    const { ended, mustRestart } = this.record;
    const notBefore = Math.max(this.#backOff.until, this.isService ? 0 : this.#pod.jobsWaitUntil);
    return {
      stage: this.#stage,
      lastExit: ended && { ...ended, wasUnhealthy: mustRestart },
      notBefore: this.spec.configError ? Infinity : notBefore,
      isOutdated: this.run !== undefined && this.#hasNewImage,
    };
  }

  get isStarting(): boolean {
    return this.#starting !== undefined;
  }

  get isAboutToSave(): boolean {
    return (
      !this.run &&
      !this.record.ended &&
      performance.now() < (this.#starting?.since ?? -Infinity) + QUICK_START_MS
    );
  }

  get isDone(): boolean {
    return isDone(this.#pod.lifecycleSpec, this.#lifecycleSpec, this.state);
  }

  get isService(): boolean {
    return isService(this.#pod.lifecycleSpec, this.#lifecycleSpec);
  }

  get isInit(): boolean {
    return this.#lifecycleSpec.role === 'init';
  }

  /** An exit with 0 would count as work done, so it must be its own. */
  get runsToCompletion(): boolean {
    return !this.isService || this.isInit;
  }

  start(): void {
    const cancel = new AbortController();
    const settled = this.#start(cancel.signal).finally(() => {
      this.#starting = undefined;
      this.#pod.wake();
    });
    this.#starting = { settled, cancel, since: performance.now() };
  }

  /** As on a kubelet, a fault in its configuration shows only once no other container is ahead of it. */
  showWait(): void {
    const { configError } = this.spec;
    if (configError) this.#obstacle = { reason: 'CreateContainerConfigError', message: configError };
  }

  /** Gives up a start that has not come to the container itself yet, as during a pull. */
  cancelStart(): void {
    this.#starting?.cancel.abort();
  }

  /** What kept it from starting may have been fixed. */
  specChanged(before: wire.ContainerSpec.$Properties | undefined): void {
    if (before?.oci?.image !== this.spec.oci?.image) this.cancelStart();
    if (this.#obstacle) this.#backOff = { delayMs: 0, until: 0 };
  }

  /** Stops watching it, once a start that is under way has ended. With `terminate`, it is first asked to end. */
  async release({ terminate }: { terminate: boolean }): Promise<void> {
    this.cancelStart();
    await this.#starting?.settled;
    if (terminate && this.run) {
      this.run.terminate();
      await Promise.race([this.run.instance.ended, sleep(MIN_GRACE_MS, undefined, { ref: false })]);
    }
    this.run?.close();
    this.run?.instance.release();
  }

  /** `podIsTerminating` means that no restart will come. */
  report(podIsTerminating: boolean): wire.ContainerReport.$Properties | undefined {
    const { restartCount, run, ended, previous, imageId } = this.record;
    const common = { name: this.name, restartCount, previous, imageId };
    if (run?.hasRunPostStart)
      return { ...common, runningSince: run.began.clockMs, started: run.hasStarted, ready: run.isReady };
    if (ended && (podIsTerminating || this.isDone)) return { ...common, ended };
    if (!run && !ended && !previous && !this.#obstacle) return undefined;
    const { reason, message } =
      this.#obstacle ?? waitingState(ended ? this.#backOff.delayMs : 0, this.name, this.#pod.spec);
    return { ...common, previous: ended ?? previous, waitingReason: reason, waitingMessage: message };
  }

  get #lifecycleSpec(): ContainerSpec {
    return this.#pod.lifecycleSpec.containers.find(({ name }) => name === this.name) as ContainerSpec;
  }

  get #stage(): ContainerState['stage'] {
    if (!this.run && !this.#starting) return undefined;
    const { hasStarted, hasRunPostStart } = this.record.run ?? {};
    return hasStarted ? 'started' : hasRunPostStart ? 'running' : 'creating';
  }

  get #hasNewImage(): boolean {
    return this.record.image !== this.spec.oci?.image;
  }

  get #id(): RunId {
    return { podUid: this.#pod.spec.uid, container: this.name, run: this.record.restartCount };
  }

  async #start(signal: AbortSignal): Promise<void> {
    const { record, spec: container } = this;
    const before = { ...record, run: undefined };
    const next = record.ended
      ? {
          restartCount: record.restartCount + 1,
          previous: record.ended,
          ended: undefined,
          mustRestart: undefined,
        }
      : { restartCount: record.restartCount };
    const store = (handle: unknown): void => {
      Object.assign(record, next, { run: { handle, began: now() }, image: container.oci?.image });
      if (this.#pod.isInDoubt && !this.isService) record.unconfirmedRun ??= next.restartCount;
      this.#pod.save();
    };
    try {
      if (this.runsToCompletion) await this.#pod.shutdowns?.watch();
      signal.throwIfAborted();
      const instance = await this.#pod.runtime.start({
        id: { ...this.#id, run: next.restartCount },
        container: withHostAddresses(container),
        lastImageId: record.imageId,
        signal,
        record: store,
        note: (...event) => this.#pod.note(this.name, ...event),
      });
      this.#obstacle = undefined;
      this.#attend(instance, false);
    } catch (error) {
      Object.assign(record, before, { ended: before.ended, previous: before.previous });
      record.unconfirmedRun = this.#pod.isInDoubt ? before.unconfirmedRun : undefined;
      const { message } = error as Error;
      if (error instanceof CommandError) {
        Object.assign(record, next);
        return this.#terminate({ exitCode: START_ERROR_CODE, reason: 'StartError', message });
      }
      if (!signal.aborted) this.#wait(error instanceof CannotStart ? error.wait : {}, message);
    }
  }

  #wait(
    { reason = 'CreateContainerError', event, retryMs = RETRY_MS }: CannotStart['wait'],
    message: string,
  ): void {
    this.#obstacle = { reason, message };
    this.#backOff = { delayMs: 0, until: performance.now() + retryMs };
    if (event) this.#pod.note(this.name, 'Warning', event, message);
  }

  #attend(instance: Instance, isAdopted: boolean): void {
    const run = new ContainerRun(instance, {
      spec: this.spec,
      record: this.record.run as RunRecord,
      podGraceSeconds: this.#pod.spec.graceSeconds,
      changed: () => this.#pod.wake(),
      warn: (reason, message) => this.#pod.note(this.name, 'Warning', reason, message),
    });
    this.run = run;
    this.record.imageId = instance.imageId;
    if (isAdopted && this.runsToCompletion) void this.#pod.shutdowns?.watch();
    void instance.ended.then(async (ending) => {
      run.close();
      const verdict = await this.#judge(ending, run);
      if (!this.#pod.isReleased) this.#conclude(verdict, run, isAdopted);
    });
  }

  async #judge(ending: Ending, { instance, hasFailed }: ContainerRun): Promise<Verdict> {
    const { began, hasHadSigterm } = this.record.run as RunRecord;
    if (ending.kind !== 'exited' || !this.runsToCompletion || hasFailed || hasHadSigterm) return ending;
    const isShutdowns = await this.#pod.shutdowns?.haveCaused(ending, began, instance);
    return isShutdowns ? { kind: 'shutdown', at: ending.at } : ending;
  }

  #conclude(verdict: Verdict, run: ContainerRun, isAdopted: boolean): void {
    const { record } = this;
    this.run = undefined;
    if (run.hasFailed) record.mustRestart = true;
    // What happened while no agent ran, as a reboot, is no part of a crash loop.
    const wasCutOff = (verdict.kind === 'lost' && isAdopted) || record.run?.began.bootId !== bootId();
    if (wasCutOff || (this.isService && this.#hasNewImage)) record.crashes = 0;
    if (verdict.kind === 'unstarted') {
      record.run = undefined;
      this.#backOff = { delayMs: 0, until: isAdopted ? 0 : performance.now() + RETRY_MS };
    } else {
      this.#terminate(this.#outcomeOf(verdict), verdict.kind === 'lost' ? undefined : verdict.at);
    }
    this.#pod.wake();
  }

  #outcomeOf(ending: Exclude<Verdict, { kind: 'unstarted' }>): Omit<Termination, 'startedAt' | 'finishedAt'> {
    if (ending.kind !== 'exited') {
      const cause = CAUSES[ending.kind];
      return this.isService
        ? { ...LOST_SERVICE, message: cause }
        : { ...LOST_JOB, message: `${cause}, so its outcome is unknown; it was not started again` };
    }
    const { exitCode } = ending;
    return {
      exitCode,
      reason: ending.reason ?? (exitCode === 0 ? 'Completed' : 'Error'),
      message: ending.message || this.#messageFromLog(exitCode),
    };
  }

  #messageFromLog(exitCode: number): string | undefined {
    const { terminationMessageIsOutput, terminationMessageFromLogs } = this.spec;
    if (terminationMessageIsOutput) return outputEnding(this.#pod.runtime.log(this.#id));
    return terminationMessageFromLogs && exitCode !== 0
      ? logEnding(this.#pod.runtime.log(this.#id))
      : undefined;
  }

  #terminate(outcome: Omit<Termination, 'startedAt' | 'finishedAt'>, finishedAt = Date.now()): void {
    const { record } = this;
    const startedAt = record.run?.began.clockMs ?? finishedAt;
    const { crashes, delayMs } = backOffAfter(record.crashes, finishedAt - startedAt);
    record.crashes = crashes;
    this.#backOff = { delayMs, until: performance.now() + delayMs };
    this.#obstacle = undefined;
    record.run = undefined;
    record.ended = { ...outcome, startedAt, finishedAt };
  }
}
