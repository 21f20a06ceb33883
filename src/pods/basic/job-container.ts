import { timestamp, type Container, type ContainerStatus, type Pod } from '../../kube/objects.ts';
import { logEnding, outputEnding } from '../../logs/read-log.ts';
import { backOffMessage, restartDelayMs } from '../../protocol/restart-delay.ts';
import { printableLines } from '../../protocol/text.ts';
import { DEFAULT_PATH, INTERRUPTED, KILLED_CODE, SHELL_COMMAND } from '../../protocol/vocabulary.ts';
import { HOSTEXEC_IMAGE } from '../../resources/names.ts';
import { ConfigError, resolveCommand, type ResolvedCommand, type Sources } from '../environment.ts';
import { isFleetPod } from '../fleet-pods.ts';
import type { ContainerProgress, RunContext } from '../pod-run.ts';
import type { JobLogs, JobOutput, RunId } from './job-logs.ts';
import { JobProcess, type Outcome } from './job-process.ts';

/** The container id is the record of a start: `motelet://<stream id>.<step>`. */
const CONTAINER_ID = /^motelet:\/\/(\d+)\.(\d+)$/;

export interface JobContext extends RunContext {
  logs: JobLogs;
}

export function startOf(status: ContainerProgress | undefined): { sid: number; step: number } | undefined {
  const [, sid, step] = CONTAINER_ID.exec(status?.containerID ?? '') ?? [];
  return sid === undefined ? undefined : { sid: Number(sid), step: Number(step) };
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
  #output: JobOutput | undefined;

  constructor(pod: Pod, spec: Container, stored: ContainerStatus | undefined, context: JobContext) {
    this.#pod = pod;
    this.spec = spec;
    this.#isInit = !pod.spec.containers.includes(spec);
    this.#context = context;
    const start = startOf(stored);
    if (stored && (start || stored.state?.terminated)) this.progress = { ...stored };
    if (start) this.#sids = [start.sid];
    if (start && stored?.state?.running) this.#track(start.sid, start.step);
  }

  get exitCode(): number | undefined {
    return this.progress.state?.terminated?.exitCode;
  }

  get wasInterrupted(): boolean {
    return this.progress.state?.terminated?.reason === INTERRUPTED;
  }

  knows(sid: number): boolean {
    return this.#sids.includes(sid);
  }

  /** Takes in the end of its process. With `mayGoOn`, a next step or a restart may follow. */
  async collect(sources: Sources, mayGoOn: boolean): Promise<void> {
    const outcome = this.process?.outcome;
    if (!outcome) return;
    const step = (startOf(this.progress)?.step ?? 0) + 1;
    if (outcome.exitCode !== 0 || step >= this.#stepCount) this.#terminate(outcome, mayGoOn);
    else if (!mayGoOn)
      this.#terminate({ exitCode: KILLED_CODE, reason: 'Error', message: 'stopped between steps' }, false);
    else await this.#resolveThen(sources, (resolved) => this.#plan(resolved, step));
  }

  /** Plans a start, if one is due. */
  async start(sources: Sources): Promise<void> {
    if (this.process || this.exitCode !== undefined) return;
    const last = this.progress.lastState?.terminated;
    const wait = last ? Date.parse(last.finishedAt ?? '') + this.#restartDelayMs - Date.now() : 0;
    if (wait > 0) return this.#context.wake(wait);
    if (this.#stepCount === 0) return this.#terminate({ exitCode: 0, reason: 'Completed' }, false);
    await this.#resolveThen(sources, (resolved) => {
      if (last) this.progress.restartCount++;
      this.progress.state = { running: { startedAt: timestamp() } };
      this.#plan(resolved, 0);
    });
  }

  /** The pod is ending, so a restart that was waiting will not come. */
  settle(): void {
    const { state, lastState } = this.progress;
    if (state?.waiting && lastState?.terminated)
      this.progress = { ...this.progress, state: lastState, lastState: {} };
  }

  dispose(): void {
    this.process?.dispose();
    this.#output?.finish();
  }

  /** aranya's image runs the command once for each argument, so with none it runs nothing. */
  get #stepCount(): number {
    return this.spec.image === HOSTEXEC_IMAGE ? (this.spec.args?.length ?? 0) : 1;
  }

  get #restartDelayMs(): number {
    const { startedAt = '', finishedAt = '' } = this.progress.lastState?.terminated ?? {};
    return restartDelayMs(this.progress.restartCount, Date.parse(finishedAt) - Date.parse(startedAt));
  }

  get #runId(): RunId {
    return { podUid: this.#pod.metadata.uid, container: this.spec.name, run: this.progress.restartCount };
  }

  async #resolveThen(sources: Sources, use: (resolved: ResolvedCommand) => void): Promise<void> {
    try {
      use(await resolveCommand(this.spec, sources));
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
    };
    this.env = env;
    this.#track(exec, step);
  }

  #track(origin: ConstructorParameters<typeof JobProcess>[0], step: number): void {
    this.#output ??= this.#context.logs.record(this.#runId);
    this.process = new JobProcess(origin, this.#output, () => this.#context.wake());
    this.#sids = [...this.#sids.slice(-1), this.process.sid];
    const containerID = `motelet://${this.process.sid}.${step}`;
    this.progress = { ...this.progress, containerID, started: true, ready: true };
  }

  #terminate({ exitCode, reason, message }: Outcome, mayRestart: boolean): void {
    const { state, containerID } = this.progress;
    const terminated = {
      exitCode,
      reason,
      message: message ?? (this.#messageFromLog(exitCode) || undefined),
      startedAt: state?.running?.startedAt ?? timestamp(),
      finishedAt: timestamp(),
      containerID,
    };
    this.dispose();
    this.process = this.#output = undefined;
    this.progress = {
      ...this.progress,
      state: { terminated },
      started: false,
      ready: false,
    };
    if (!mayRestart || reason === INTERRUPTED || !this.#restartsAfter(exitCode)) return;
    this.progress.lastState = { terminated };
    const delayMs = this.#restartDelayMs;
    const backOff = {
      reason: 'CrashLoopBackOff',
      message: backOffMessage(delayMs, this.spec.name, this.#pod.metadata),
    };
    this.progress.state = { waiting: backOff };
  }

  #messageFromLog(exitCode: number): string {
    const wantsLog = exitCode !== 0 && this.spec.terminationMessagePolicy === 'FallbackToLogsOnError';
    const ending = isFleetPod(this.#pod) ? outputEnding : wantsLog && logEnding;
    return ending ? printableLines(ending(this.#context.logs.open(this.#runId)), Infinity) : '';
  }

  #restartsAfter(exitCode: number): boolean {
    const policy = this.spec.image === HOSTEXEC_IMAGE ? 'Never' : this.#pod.spec.restartPolicy;
    return exitCode === 0 ? policy === 'Always' && !this.#isInit : policy !== 'Never';
  }
}
