import { setTimeout as sleep } from 'node:timers/promises';
import type { wire } from '../../../src/protocol/envelope.ts';
import { perform, timerMs } from './actions.ts';
import type { ContainerRecord } from './pod-record.ts';
import { verdicts } from './probes.ts';
import type { Instance } from './runtime.ts';

/** As on a kubelet, a container always has this long between SIGTERM and SIGKILL. */
const LEAST_GRACE_MS = 2000;

export interface RunContext {
  spec: wire.ContainerSpec;
  /** Changed in place. */
  record: NonNullable<ContainerRecord['run']>;
  podGraceSeconds: number;
  /** It was started by an earlier agent, so its initial delays are over. */
  isAdopted: boolean;
  changed: () => void;
  warn: (reason: string, message: string) => void;
}

/** Looks after one running container: its hooks, its probes, and its stop. */
export class ContainerRun {
  readonly instance: Instance;
  ready = false;
  /** It was stopped because a hook or a probe failed. */
  hasFailed = false;
  readonly #context: RunContext;
  readonly #startedAt: number;
  readonly #ended = new AbortController();
  readonly #stopping = new AbortController();
  #killAt = Infinity;
  #hurry = (): void => {};

  constructor(instance: Instance, context: RunContext) {
    this.instance = instance;
    this.#context = context;
    this.#startedAt = context.isAdopted ? -Infinity : performance.now();
    void this.#attend();
  }

  /** preStop, SIGTERM, and SIGKILL at `killAt` (by performance.now()). A later call can only bring that forward. */
  stop(killAt: number): void {
    if (killAt >= this.#killAt) return;
    this.#killAt = killAt;
    if (this.#stopping.signal.aborted) return this.#hurry();
    this.#stopping.abort();
    void this.#shutDown();
  }

  /** Ends its probes and timers. */
  close(): void {
    this.#ended.abort();
    this.#stopping.abort();
    this.#hurry();
  }

  async #attend(): Promise<void> {
    const { spec, record, changed } = this.#context;
    if (spec.postStart && !record.hasRunHook) {
      const problem = await perform(spec.postStart, this.instance, { signal: this.#stopping.signal });
      if (this.#stopping.signal.aborted) return;
      if (problem !== undefined) return this.#fail('FailedPostStartHook', `PostStartHook failed: ${problem}`);
    }
    record.hasRunHook = true;
    if (spec.startupProbe && !record.hasStarted) {
      changed();
      if (!(await this.#awaitVerdict('Startup', spec.startupProbe, true))) return;
    }
    record.hasStarted = true;
    this.ready = !spec.readinessProbe;
    changed();
    if (spec.livenessProbe) void this.#awaitVerdict('Liveness', spec.livenessProbe, false);
    for await (const isReady of spec.readinessProbe
      ? this.#probe('Readiness', spec.readinessProbe, this.#ended.signal)
      : []) {
      if (isReady === this.ready) continue;
      this.ready = isReady;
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
    const onFailure = (problem: string): void =>
      this.#context.warn('Unhealthy', `${kind} probe failed: ${problem}`);
    return verdicts(probe, { instance: this.instance, startedAt: this.#startedAt, signal, onFailure });
  }

  #fail(reason: string, message: string, graceSeconds?: number): void {
    this.hasFailed = true;
    this.#context.warn(reason, message);
    this.stop(performance.now() + timerMs(graceSeconds || this.#context.podGraceSeconds));
  }

  async #shutDown(): Promise<void> {
    const { preStop } = this.#context.spec;
    const graceIsOver = new AbortController();
    const waiting = this.#untilKillTime().then(() => graceIsOver.abort());
    const problem =
      preStop && this.#killAt > performance.now()
        ? await perform(preStop, this.instance, { signal: graceIsOver.signal })
        : undefined;
    if (this.#ended.signal.aborted) return;
    if (problem)
      this.#context.warn(
        'FailedPreStopHook',
        `PreStopHook failed: ${graceIsOver.signal.aborted ? 'the grace period ran out' : problem}`,
      );
    this.instance.signal('SIGTERM');
    await Promise.all([
      waiting,
      sleep(LEAST_GRACE_MS, undefined, { signal: this.#ended.signal }).catch(() => {}),
    ]);
    if (!this.#ended.signal.aborted) this.instance.signal('SIGKILL');
  }

  async #untilKillTime(): Promise<void> {
    while (!this.#ended.signal.aborted && performance.now() < this.#killAt) {
      let timer: NodeJS.Timeout | undefined;
      await new Promise<void>((resolve) => {
        this.#hurry = resolve;
        timer = setTimeout(resolve, this.#killAt - performance.now());
      });
      clearTimeout(timer);
    }
  }
}
