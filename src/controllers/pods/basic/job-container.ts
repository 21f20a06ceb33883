import { isUnderway, startOf } from '../../../kube/basic-starts.ts';
import { timestamp, type Container, type ContainerStatus, type Pod } from '../../../kube/objects.ts';
import { backOffAfter, waitingState, type BackOff } from '../../../lifecycle/back-off.ts';
import type { ContainerState } from '../../../lifecycle/model.ts';
import { DEFAULT_PATH, KILLED_CODE, SHELL_COMMAND } from '../../../protocol/vocabulary.ts';
import { HOSTEXEC_IMAGE } from '../../../resources/names.ts';
import { ConfigError, resolveCommand, type ResolvedCommand, type Sources } from '../spec/environment.ts';
import { mountsOf, volumeOf } from '../spec/mounts.ts';
import type { ContainerProgress, RunContext } from '../run/pod-run.ts';
import { NOT_RUN } from './job-outcome.ts';
import type { JobOutput } from './job-output.ts';
import { mayPause } from './job-release.ts';
import { JobProcess, type Origin } from './job-process.ts';
import type { Outcome, RunId } from './log-copy.ts';
import type { LogKeeper } from './log-keeper.ts';
import type { TailWriter } from './stored-tails.ts';
import { messageFromLog, outputInStatus } from './termination-message.ts';

const CREATING = 'ContainerCreating';
/** A job that ends sooner is never shown as Running, which saves a write. */
const RUNNING_AFTER_MS = 200;
/** Before a start that did not run is made again. It doubles. */
const RETRY_MS = { first: 1000, max: 30_000 };
const BETWEEN_STEPS: Outcome = { exitCode: KILLED_CODE, reason: 'Error', message: 'stopped between steps' };

export interface JobContext extends RunContext {
  keeper: Pick<LogKeeper, 'logs' | 'tails' | 'gather'>;
}

function ranForMs({ startedAt = '', finishedAt = '' }: { startedAt?: string; finishedAt?: string }): number {
  return Date.parse(finishedAt) - Date.parse(startedAt);
}

/** A status has no count of crashes, so the next gateway takes each earlier restart for one. */
function storedBackOff({ state, lastState, restartCount }: ContainerProgress): BackOff {
  const last = state?.terminated ?? lastState?.terminated;
  if (!last) return { crashes: 0, delayMs: 0 };
  return backOffAfter(Math.max(0, restartCount - (state?.running ? 1 : 0)), ranForMs(last));
}

/** One container of a pod on a basic device. All that it must remember is in its status. */
export class JobContainer {
  readonly spec: Container;
  progress: ContainerProgress = { restartCount: 0, ready: false };
  process: JobProcess | undefined;
  /** That of its present run, unless an earlier gateway started that. */
  env: Record<string, string> | undefined;
  readonly #pod: Pod;
  readonly #context: JobContext;
  /** The stream ids of its last two starts; the stored status names one of them. */
  #sids: number[] = [];
  #recording: { output: JobOutput; tail: TailWriter } | undefined;
  #backOff: BackOff;
  #isGathering = false;
  #isDisposed = false;
  /** Of the starts in a row that did not run: the last, how many, and when the next is due. */
  #retry: { sid?: number; count: number; at: number } = { count: 0, at: 0 };

  constructor(pod: Pod, spec: Container, stored: ContainerStatus | undefined, context: JobContext) {
    this.#pod = pod;
    this.spec = spec;
    this.#context = context;
    const start = startOf(stored);
    if (stored && (start || stored.state?.terminated)) this.progress = { ...stored };
    this.#backOff = storedBackOff(this.progress);
    if (start) this.#sids = [start.sid];
    if (!start || !isUnderway(stored)) return;
    const isRunning = Boolean(stored?.state?.running);
    this.progress.ready = isRunning;
    this.#track({ sid: start.sid, hasStarted: isRunning && start.step === 0 }, start.step);
  }

  /** Its times are by the clock. */
  get state(): ContainerState {
    if (this.process) return { stage: this.progress.state?.running ? 'started' : 'creating' };
    const lastExit = this.progress.state?.terminated ?? this.progress.lastState?.terminated;
    const restartAt = Date.parse(lastExit?.finishedAt ?? '') + this.#backOff.delayMs;
    return { lastExit, notBefore: Math.max(restartAt || 0, this.#retry.at) };
  }

  /** Whether another gateway has made a start, or has seen the end of one that we took over. */
  isOverruledBy(stored: ContainerStatus | undefined): boolean {
    const start = startOf(stored);
    if (start && !this.#sids.includes(start.sid)) return true;
    return this.process?.isInherited === true && start?.sid === this.process.sid && !isUnderway(stored);
  }

  /** Takes in what has become of its process. With `mayGoOn`, the next command of aranya's image may follow. */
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
    if (outcome.exitCode !== 0 || step + 1 >= this.#stepCount) await this.#terminate(outcome);
    else await this.#goOn(sources, step + 1, mayGoOn);
  }

  /** Plans a start. Its command is sent once the cluster has stored that. */
  async start(sources: Sources): Promise<void> {
    if (this.#stepCount === 0) {
      await this.#terminate({ exitCode: 0, reason: 'Completed' });
      return this.#context.wake();
    }
    await this.#resolveThen(sources, (resolved) => {
      this.progress.state = { waiting: { reason: CREATING } };
      this.#plan(resolved, 0);
    });
  }

  /** Its last run, if it has had one, will be followed by another. */
  showRestarting(): void {
    const { state, lastState } = this.progress;
    if (!state?.terminated && state?.waiting?.reason !== 'CrashLoopBackOff') return;
    const waiting = waitingState(this.#backOff.delayMs, this.spec.name, this.#pod.metadata);
    this.progress = { ...this.progress, state: { waiting }, lastState: state.terminated ? state : lastState };
  }

  /** No restart will come, so its last run is its outcome. */
  showEnded(): void {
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
    if (!mayGoOn) await this.#terminate(BETWEEN_STEPS);
    else if (this.#context.mayStart()) await this.#resolveThen(sources, (each) => this.#plan(each, step));
  }

  /** Its command surely did not run. It gets a new stream id, which is stored like the first. */
  async #retryStep(sources: Sources, step: number, mayGoOn: boolean): Promise<void> {
    const { sid, outcome } = this.process as JobProcess;
    if (this.#retry.sid !== sid) {
      const { count } = this.#retry;
      const at = Date.now() + Math.min(RETRY_MS.first * 2 ** count, RETRY_MS.max);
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
    const argv = [...command, ...(image === HOSTEXEC_IMAGE ? args.slice(step, step + 1) : args)];
    const exec = {
      podUid: this.#pod.metadata.uid,
      container: name,
      command: argv.length > 0 ? argv : SHELL_COMMAND,
      env: { PATH: DEFAULT_PATH, ...env },
      stdin,
      tty,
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

  async #terminate({ exitCode, reason, message }: Outcome): Promise<void> {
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
    this.#backOff = backOffAfter(this.#backOff.crashes, ranForMs(terminated));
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
}
