import { setTimeout as sleep } from 'node:timers/promises';
import { killTime } from '../../../src/lifecycle/next-step.ts';
import type { wire } from '../../../src/protocol/envelope.ts';
import { MAX_TIMER_MS } from '../../../src/protocol/vocabulary.ts';
import { perform, timerMs, type Problem } from './actions.ts';
import { millisecondsSince } from './timestamp.ts';
import type { RunRecord } from './pod-record.ts';
import { verdicts } from './probes.ts';
import type { Instance } from './runtime.ts';

export interface RunContext {
  spec: wire.ContainerSpec;
  /** Changed in place. */
  record: RunRecord;
  podGraceSeconds: number;
  changed: () => void;
  warn: (reason: string, message: string) => void;
}

/** Looks after one running container: its hooks, its probes, and its stop. */
export class ContainerRun {
  readonly instance: Instance;
  /** It was stopped because a hook or a probe failed, or to be replaced. */
  hasFailed = false;
  readonly #context: RunContext;
  readonly #startedAt: number;
  readonly #ended = new AbortController();
  readonly #stopping = new AbortController();
  #graceEndsAt = Infinity;
  #hurry = (): void => {};
  #allowSigterm = (): void => {};
  readonly #sigtermAllowed = new Promise<void>((resolve) => (this.#allowSigterm = resolve));

  constructor(instance: Instance, context: RunContext) {
    this.instance = instance;
    this.#context = context;
    this.#startedAt = performance.now() - millisecondsSince(context.record.began);
    void this.#attend();
  }

  /**
   * preStop at once, SIGTERM once a call has `maySignal`, and SIGKILL at `graceEndsAt` (by performance.now()).
   * A later call can only bring those forward.
   */
  stop(graceEndsAt: number, maySignal = true): void {
    this.#graceEndsAt = Math.min(graceEndsAt, this.#graceEndsAt);
    if (maySignal) this.#allowSigterm();
    if (this.#stopping.signal.aborted) return this.#hurry();
    this.#stopping.abort();
    void this.#shutDown();
  }

  /** Stops it, for a new run to take its place. */
  replace(): void {
    if (!this.hasFailed)
      this.#fail('Killing', `Container ${this.#context.spec.name} definition changed, will be restarted`);
  }

  /** Sends SIGTERM, unless it has had it. */
  terminate(): void {
    const { record, changed } = this.#context;
    if (!record.hasHadSigterm) this.instance.signal('SIGTERM');
    // After a failed probe the next agent may see no reason to stop it, and must then start afresh.
    record.hasHadSigterm = !this.hasFailed;
    changed();
  }

  /** Ends its probes and timers. */
  close(): void {
    this.#ended.abort();
    this.#stopping.abort();
    this.#hurry();
  }

  async #attend(): Promise<void> {
    const { spec, record, changed } = this.#context;
    if (spec.postStart && !record.hasRunPostStart) {
      const problem = await perform(spec.postStart, this.instance, { signal: this.#stopping.signal });
      if (this.#stopping.signal.aborted) return;
      if (problem) return this.#fail('FailedPostStartHook', `PostStartHook failed: ${problem.message}`);
    }
    record.hasRunPostStart = true;
    if (spec.startupProbe && !record.hasStarted) {
      changed();
      if (!(await this.#awaitVerdict('Startup', spec.startupProbe, true))) return;
    }
    record.hasStarted = true;
    record.isReady ??= !spec.readinessProbe;
    changed();
    if (spec.livenessProbe) void this.#awaitVerdict('Liveness', spec.livenessProbe, false);
    for await (const isReady of spec.readinessProbe
      ? this.#probe('Readiness', spec.readinessProbe, this.#ended.signal)
      : []) {
      if (isReady === record.isReady) continue;
      record.isReady = isReady;
      changed();
    }
  }

  /** Resolves to whether it passed. A failure stops the container; a pass counts only if `untilItPasses`. */
  async #awaitVerdict(kind: string, probe: wire.Probe.$Properties, untilItPasses: boolean): Promise<boolean> {
    for await (const hasPassed of this.#probe(kind, probe, this.#stopping.signal)) {
      if (hasPassed && untilItPasses) return true;
      if (!hasPassed)
        this.#fail(
          'Killing',
          `Container ${this.#context.spec.name} failed ${kind.toLowerCase()} probe`,
          probe.graceSeconds,
        );
    }
    return false;
  }

  #probe(kind: string, probe: wire.Probe.$Properties, signal: AbortSignal): AsyncGenerator<boolean> {
    const onFailure = ({ message, errored }: Problem): void =>
      this.#context.warn('Unhealthy', `${kind} probe ${errored ? 'errored' : 'failed'}: ${message}`);
    return verdicts(probe, { target: this.instance, startedAt: this.#startedAt, signal, onFailure });
  }

  #fail(reason: string, message: string, graceSeconds?: number): void {
    this.hasFailed = true;
    this.#context.warn(reason, message);
    this.stop(performance.now() + timerMs(graceSeconds || this.#context.podGraceSeconds));
  }

  async #shutDown(): Promise<void> {
    const { spec, record, warn, changed } = this.#context;
    const graceIsOver = new AbortController();
    const waiting = this.#untilGraceEnds().then(() => graceIsOver.abort());
    if (spec.preStop && !record.hasRunPreStop && this.#graceEndsAt > performance.now()) {
      const problem = await perform(spec.preStop, this.instance, { signal: graceIsOver.signal });
      if (problem && !this.#ended.signal.aborted)
        warn('FailedPreStopHook', `PreStopHook failed: ${problem.message}`);
      record.hasRunPreStop = !this.hasFailed;
      changed();
    }
    await Promise.race([this.#sigtermAllowed, waiting]);
    if (this.#ended.signal.aborted) return;
    this.terminate();
    const sigtermAt = performance.now();
    await waiting;
    if (this.#ended.signal.aborted) return;
    const leftMs = Math.max(0, killTime(this.#graceEndsAt, sigtermAt) - performance.now());
    await sleep(leftMs, undefined, { signal: this.#ended.signal }).catch(() => {});
    if (!this.#ended.signal.aborted) this.instance.signal('SIGKILL');
  }

  async #untilGraceEnds(): Promise<void> {
    while (!this.#ended.signal.aborted && performance.now() < this.#graceEndsAt) {
      let timer: NodeJS.Timeout | undefined;
      await new Promise<void>((resolve) => {
        this.#hurry = resolve;
        timer = setTimeout(resolve, Math.min(this.#graceEndsAt - performance.now(), MAX_TIMER_MS));
      });
      clearTimeout(timer);
    }
  }
}
