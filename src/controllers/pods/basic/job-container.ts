import { isUnderway, startOf } from '../../../kube/basic-starts.ts';
import { timestamp, type Container, type ContainerStatus, type Pod } from '../../../kube/objects.ts';
import { backOffMessage, restartDelayMs } from '../../../protocol/restart-delay.ts';
import { shouldRestart } from '../../../protocol/restart-policy.ts';
import { DEFAULT_PATH, INTERRUPTED, KILLED_CODE, SHELL_COMMAND } from '../../../protocol/vocabulary.ts';
import { HOSTEXEC_IMAGE } from '../../../resources/names.ts';
import { ConfigError, resolveCommand, type ResolvedCommand, type Sources } from '../spec/environment.ts';
import { mountsOf, volumeOf } from '../spec/mounts.ts';
import type { ContainerProgress, RunContext } from '../run/pod-run.ts';
import { NOT_RUN } from './job-outcome.ts';
import type { JobOutput } from './job-output.ts';
import { mayPause } from './job-pause.ts';
import { JobProcess, type Origin } from './job-process.ts';
import type { Outcome, RunId } from './log-copy.ts';
import type { LogKeeper } from './log-keeper.ts';
import type { TailWriter } from './stored-tails.ts';
import { messageFromLog, outputInStatus } from './termination-message.ts';

const CREATING = 'ContainerCreating';
/** A job that ends sooner is never shown as Running, which saves a write. */
const RUNNING_AFTER_MS = 200;
/** Before a start that did not run is made again. It doubles. */
const RETRY_MS = { first: 1000, longest: 30_000 };
const BETWEEN_STEPS: Outcome = { exitCode: KILLED_CODE, reason: 'Error', message: 'stopped between steps' };

export interface JobContext extends RunContext {
  keeper: Pick<LogKeeper, 'logs' | 'tails' | 'gather'>;
}

/** One container of a pod on a basic device. All that it must remember is in its status. */
export class JobContainer {
  readonly spec: Container;
  progress: ContainerProgress = { restartCount: 0, ready: false };
  process: JobProcess | undefined;
  /** That of its present run, unless an earlier gateway started that. */
  env: Record<string, string> | undefined;
  readonly #pod: Pod;
  readonly #isInit: boolean;
  readonly #context: JobContext;
  /** The stream ids of its last two starts; the stored status names one of them. */
  #sids: number[] = [];
  #recording: { output: JobOutput; tail: TailWriter } | undefined;
  #isGathering = false;
  #isDisposed = false;
  /** Of the starts in a row that did not run: the last, how many, and when the next is due. */
  #retry: { sid?: number; count: number; at: number } = { count: 0, at: 0 };

  constructor(pod: Pod, spec: Container, stored: ContainerStatus | undefined, context: JobContext) {
    this.#pod = pod;
    this.spec = spec;
    this.#isInit = !pod.spec.containers.includes(spec);
    this.#context = context;
    const start = startOf(stored);
    if (stored && (start || stored.state?.terminated)) this.progress = { ...stored };
    if (start) this.#sids = [start.sid];
    if (!start || !isUnderway(stored)) return;
    const isRunning = Boolean(stored?.state?.running);
    this.progress.ready = isRunning;
    this.#track({ sid: start.sid, hasStarted: isRunning && start.step === 0 }, start.step);
  }

  get exitCode(): number | undefined {
    return this.progress.state?.terminated?.exitCode;
  }

  get wasInterrupted(): boolean {
    return this.progress.state?.terminated?.reason === INTERRUPTED;
  }

  /** Whether another gateway has made a start, or has seen the end of one that we took over. */
  isOverruledBy(stored: ContainerStatus | undefined): boolean {
    const start = startOf(stored);
    if (start && !this.#sids.includes(start.sid)) return true;
    return this.process?.isInherited === true && start?.sid === this.process.sid && !isUnderway(stored);
  }

  /** Takes in what has become of its process. With `mayGoOn`, a next step or a restart may follow. */
  async collect(sources: Sources, mayGoOn: boolean): Promise<void> {
    const { process } = this;
    if (sources.pod.metadata.deletionTimestamp) this.#recording?.tail.stop();
    if (process) process.mayPause = mayPause(sources.pod, this.spec);
    if (process?.awaitsLog) this.#gather(process);
    if (!process?.outcome) return process && this.#showStart(process);
    const { outcome } = process;
    const step = startOf(this.progress)?.step ?? 0;
    if (outcome.reason === NOT_RUN) return this.#retryStep(sources, step, mayGoOn);
    this.#showRunning(process);
    if (outcome.exitCode !== 0 || step + 1 >= this.#stepCount) await this.#terminate(outcome, mayGoOn);
    else await this.#goOn(sources, step + 1, mayGoOn);
  }

  /** Plans a start, if one is due. */
  async start(sources: Sources): Promise<void> {
    if (this.process || this.exitCode !== undefined) return;
    const last = this.progress.lastState?.terminated;
    const restartAt = last ? Date.parse(last.finishedAt ?? '') + this.#restartDelayMs : 0;
    if (this.#waitsUntil(Math.max(restartAt, this.#retry.at))) return;
    if (this.#stepCount === 0) return this.#terminate({ exitCode: 0, reason: 'Completed' }, false);
    await this.#resolveThen(sources, (resolved) => {
      this.progress.state = { waiting: { reason: CREATING } };
      this.#plan(resolved, 0);
    });
  }

  /** The pod is ending, so a restart that was waiting will not come. */
  settle(): void {
    const { state, lastState } = this.progress;
    if (!this.process && state?.waiting && lastState?.terminated)
      this.progress = { ...this.progress, state: lastState, lastState: {} };
  }

  dispose(): void {
    this.#isDisposed = true;
    this.#forgetProcess();
  }

  /** aranya's image runs the command once for each argument, so with none it runs nothing. */
  get #stepCount(): number {
    return this.spec.image === HOSTEXEC_IMAGE ? (this.spec.args?.length ?? 0) : 1;
  }

  get #restartDelayMs(): number {
    const { startedAt = '', finishedAt = '' } = this.progress.lastState?.terminated ?? {};
    return restartDelayMs(this.progress.restartCount, Date.parse(finishedAt) - Date.parse(startedAt));
  }

  /** A restart is counted once it has begun. */
  get #runId(): RunId {
    const { state, lastState, restartCount } = this.progress;
    const run = restartCount + (state?.waiting && lastState?.terminated ? 1 : 0);
    return { podUid: this.#pod.metadata.uid, container: this.spec.name, run };
  }

  #waitsUntil(time: number): boolean {
    const leftMs = time - Date.now();
    if (leftMs > 0) this.#context.wake(leftMs + 1);
    return leftMs > 0;
  }

  /** Not awaited: a replica that is frozen would hold up other pods. */
  #gather(process: JobProcess): void {
    if (this.#isGathering) return;
    this.#isGathering = true;
    this.#context.keeper.gather(this.#pod, this.#runId).then(
      () => process.inherit(),
      () => {
        this.#isGathering = false;
        this.#context.wake(RETRY_MS.first);
      },
    );
  }

  #showStart(process: JobProcess): void {
    const { startedAt, unconfirmedBytes } = process;
    if (!this.progress.state?.waiting) return;
    if (startedAt !== undefined && !this.#waitsUntil(startedAt + RUNNING_AFTER_MS))
      this.#showRunning(process);
    if (startedAt !== undefined || unconfirmedBytes === undefined) return;
    const message = `the device has not confirmed the start; it may report only the end, or have dropped the command of ${unconfirmedBytes} bytes`;
    this.progress.state = { waiting: { reason: CREATING, message } };
  }

  #showRunning({ startedAt, sentAt }: JobProcess): void {
    if (!this.progress.state?.waiting) return;
    const state = { running: { startedAt: timestamp(startedAt ?? sentAt) } };
    this.progress = { ...this.progress, restartCount: this.#runId.run, state, started: true, ready: true };
  }

  async #goOn(sources: Sources, step: number, mayGoOn: boolean): Promise<void> {
    if (!mayGoOn) await this.#terminate(BETWEEN_STEPS, false);
    else if (this.#context.mayStart()) await this.#resolveThen(sources, (each) => this.#plan(each, step));
  }

  /** Its command surely did not run. It gets a new stream id, which is stored like the first. */
  async #retryStep(sources: Sources, step: number, mayGoOn: boolean): Promise<void> {
    const { sid, outcome } = this.process as JobProcess;
    if (this.#retry.sid !== sid) {
      const { count } = this.#retry;
      const at = Date.now() + Math.min(RETRY_MS.first * 2 ** count, RETRY_MS.longest);
      this.#retry = { sid, count: count + 1, at };
      if (mayGoOn) sources.warn({ reason: 'NotStarted', message: `${outcome?.message}; it is tried again` });
    }
    if (step > 0)
      return mayGoOn && this.#waitsUntil(this.#retry.at) ? undefined : this.#goOn(sources, step, mayGoOn);
    const containerID = this.progress.lastState?.terminated?.containerID;
    this.#forgetProcess();
    this.progress = { ...this.progress, containerID, state: { waiting: { reason: CREATING } } };
  }

  async #resolveThen(sources: Sources, use: (resolved: ResolvedCommand) => void): Promise<void> {
    try {
      const resolved = await resolveCommand(this.spec, sources);
      if (!this.#isDisposed) use(resolved);
    } catch (error) {
      if (!(error instanceof ConfigError)) throw error;
      if (!this.process)
        this.progress.state = { waiting: { reason: 'CreateContainerConfigError', message: error.message } };
    }
  }

  #plan({ command, args, env }: ResolvedCommand, step: number): void {
    const { name, image, stdin = false, tty = false } = this.spec;
    const words = [...command, ...(image === HOSTEXEC_IMAGE ? args.slice(step, step + 1) : args)];
    const exec = {
      podUid: this.#pod.metadata.uid,
      container: name,
      command: words.length > 0 ? words : SHELL_COMMAND,
      envs: { PATH: DEFAULT_PATH, ...env },
      stdin,
      stdout: true,
      stderr: true,
      // arhat loses all output of a terminal that has no input.
      tty: tty && stdin,
      job: true,
      ...(image === HOSTEXEC_IMAGE && { namespace: this.#pod.metadata.namespace }),
      hostPaths: mountsOf(this.#pod, this.spec).flatMap(
        (mount) => volumeOf(this.#pod, mount)?.hostPath?.path ?? [],
      ),
    };
    this.env = env;
    this.#track({ exec }, step);
  }

  #track(origin: Origin, step: number): void {
    const { logs, tails } = this.#context.keeper;
    const output = this.#recording?.output ?? logs.record(this.#runId);
    this.#recording ??= { output, tail: tails.follow(this.#pod, output) };
    this.process = new JobProcess(origin, output, () => this.#context.wake());
    this.#sids = [...this.#sids.slice(-1), this.process.sid];
    this.progress = { ...this.progress, containerID: `motelet://${this.process.sid}.${step}` };
  }

  #forgetProcess(): void {
    this.process?.dispose();
    this.#recording?.tail.stop();
    this.#recording?.output.finish();
    this.process = undefined;
    this.#recording = undefined;
  }

  async #terminate({ exitCode, reason, message }: Outcome, mayRestart: boolean): Promise<void> {
    const { state, containerID } = this.progress;
    const log = this.#context.keeper.logs.open(this.#runId);
    const terminated = {
      exitCode,
      reason,
      message: message ?? (messageFromLog(this.#pod, this.spec, exitCode, log) || undefined),
      startedAt: state?.running?.startedAt ?? timestamp(),
      finishedAt: timestamp(),
      containerID,
    };
    await this.#closeLog(outputInStatus(this.#pod, terminated));
    this.#forgetProcess();
    this.#retry = { count: 0, at: 0 };
    this.progress = { ...this.progress, state: { terminated }, started: false, ready: false };
    if (!mayRestart || reason === INTERRUPTED || !this.#restartsAfter(exitCode)) return;
    this.progress.lastState = { terminated };
    const delayMs = this.#restartDelayMs;
    const backOff = {
      reason: 'CrashLoopBackOff',
      message: backOffMessage(delayMs, this.spec.name, this.#pod.metadata),
    };
    this.progress.state = { waiting: backOff };
  }

  /** The tail is in the cluster before the end is, unless the status itself will hold all the output. */
  async #closeLog(inStatus: string): Promise<void> {
    if (!this.#recording) return;
    const { output, tail } = this.#recording;
    const { written, saved } = output.log.bookmark;
    const isInStatus =
      saved === 0 &&
      Buffer.byteLength(inStatus) === written &&
      output.tail.bytes.equals(Buffer.from(inStatus));
    output.note({ isFinal: true, ...(isInStatus && { saved: written }) });
    await tail.flush();
  }

  #restartsAfter(exitCode: number): boolean {
    const context = { podPolicy: this.#pod.spec.restartPolicy, isInit: this.#isInit };
    return this.spec.image !== HOSTEXEC_IMAGE && shouldRestart(this.spec, context, { exitCode });
  }
}
