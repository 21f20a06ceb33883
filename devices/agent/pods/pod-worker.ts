import type { Action, PodSpec, Step } from '../../../src/lifecycle/model.ts';
import { nextStep } from '../../../src/lifecycle/next-step.ts';
import { decodeBody, encodeBody, wire } from '../../../src/protocol/envelope.ts';
import { MAX_TIMER_MS } from '../../../src/protocol/vocabulary.ts';
import { bootId } from '../../system/system-info.ts';
import { ContainerWorker, QUICK_START_MS, type PodContext } from './container-worker.ts';
import { lifecycleSpecOf } from './lifecycle-spec.ts';
import { millisecondsSince, now } from './timestamp.ts';
import type { PodRecord, Timestamp } from './pod-record.ts';
import type { Runtime } from './runtime.ts';

const SAVE_RETRY_MS = 10_000;

export interface Host {
  shutdowns: PodContext['shutdowns'];
  runtimeFor(spec: wire.PodSpec): Runtime;
  /** Until when a job that is in doubt waits for a gateway, by performance.now(). */
  confirmDeadline(): number;
  /** Throws if the disk will not take it. */
  save(uid: string, record: PodRecord): void;
  /** Its report may have changed. */
  changed(uid: string): void;
  note(event: wire.PodEventMsg.$Properties): void;
}

/** Drives one pod's life cycle from its record, with or without a link. Every event just has it take its next step. */
export class PodWorker implements PodContext {
  spec: wire.PodSpec;
  lifecycleSpec: PodSpec;
  readonly runtime: Runtime;
  readonly shutdowns: PodContext['shutdowns'];
  readonly containers: ContainerWorker[];
  readonly #record: PodRecord;
  readonly #host: Host;
  #saved: string;
  #timer: { at: number; handle: NodeJS.Timeout } | undefined;
  #isReleased = false;
  #isResumed = false;
  /** Their starts began before the spec last changed, and may yet write the earlier one's files. */
  #outdatedStarts: ContainerWorker[] = [];

  constructor(record: PodRecord, host: Host) {
    this.#record = record;
    this.#host = host;
    this.shutdowns = host.shutdowns;
    this.spec = decodeBody(wire.PodSpec, Buffer.from(record.spec, 'base64'));
    this.lifecycleSpec = lifecycleSpecOf(this.spec);
    this.runtime = host.runtimeFor(this.spec);
    if (!record.finished) this.runtime.addPod(this.spec, record.addresses);
    this.containers = this.spec.containers.map(({ name }) => {
      if (!Object.hasOwn(record.containers, name)) record.containers[name] = { restartCount: 0, crashes: 0 };
      return new ContainerWorker(name, record.containers[name] as ContainerWorker['record'], this);
    });
    this.#saved = JSON.stringify(record);
    this.#initializeAgainAfterReboot();
    this.wake();
  }

  get isReleased(): boolean {
    return this.#isReleased;
  }

  get record(): Readonly<PodRecord> {
    return this.#record;
  }

  get isInDoubt(): boolean {
    const { finished, permittedAt, isCopy } = this.#record;
    if (this.containers.some(({ record }) => record.unconfirmedRun !== undefined)) return true;
    return this.#isResumed && !finished && Boolean(permittedAt ?? isCopy);
  }

  get jobsWaitUntil(): number {
    if (!this.isInDoubt) return 0;
    return this.#record.isCopy ? Infinity : this.#host.confirmDeadline();
  }

  /** An earlier agent wrote its record, and a job in it may have run since. */
  doubt({ isCopy }: { isCopy: boolean }): void {
    this.#isResumed = this.containers.some(({ isService, isDone }) => !isService && !isDone);
    if (this.#isResumed && isCopy && !this.#record.finished) this.#record.isCopy = true;
  }

  /** Its spec as it was sent, if that has this hash. */
  encodedSpec(hash: string): Uint8Array | undefined {
    const { finished, specHash, spec } = this.#record;
    return !finished && specHash === hash ? Buffer.from(spec, 'base64') : undefined;
  }

  /** Takes a new version of the spec, which containers get when they next start. */
  update(encoded: Uint8Array, hash: string): void {
    if (this.#record.finished || hash === this.#record.specHash) return;
    const spec = decodeBody(wire.PodSpec, encoded);
    const before = this.spec;
    const shapeOf = ({ containers, sandbox }: wire.PodSpec): string =>
      [Boolean(sandbox), ...containers.map(({ name }) => name)].join();
    if (shapeOf(spec) !== shapeOf(before)) throw new Error("a pod's containers cannot change");
    this.runtime.update(spec);
    this.spec = spec;
    this.#outdatedStarts = this.containers.filter(({ isStarting }) => isStarting);
    this.lifecycleSpec = lifecycleSpecOf(spec);
    this.containers.forEach((container, index) => container.specChanged(before.containers[index]));
    Object.assign(this.#record, { spec: Buffer.from(encoded).toString('base64'), specHash: hash });
    this.wake();
  }

  /** A gateway has seen its report, and knows of no later run. */
  confirm(): void {
    if (this.#isReleased || !this.isInDoubt) return;
    this.#isResumed = false;
    this.#record.isCopy = undefined;
    for (const { record } of this.containers) record.unconfirmedRun = undefined;
    this.wake();
    // Before the answer: the cluster will now learn of these runs, and would later take them for earlier ones.
    this.#trySave();
  }

  permit(): void {
    this.#record.permittedAt ??= now();
    this.confirm();
    this.wake();
  }

  stop(graceSeconds: number, failure?: PodRecord['failure']): void {
    if (this.#record.finished) return;
    this.#record.stopGraceSeconds = Math.min(graceSeconds, this.#record.stopGraceSeconds ?? Infinity);
    this.#record.failure ??= failure;
    this.wake();
  }

  report(): wire.PodReport.$Properties {
    const { specHash, permittedAt, stopGraceSeconds, finished, failure, addresses } = this.#record;
    const isTerminating = this.#nextStep().termination !== undefined;
    const containers = this.containers.flatMap((container) => container.report(isTerminating) ?? []);
    const state = { permitted: Boolean(permittedAt), stopGraceSeconds, finished, ...failure };
    const doubt = this.isInDoubt ? this.#doubtReport() : undefined;
    return {
      uid: this.spec.uid,
      specHash: Buffer.from(specHash, 'hex'),
      ...state,
      containers,
      addresses,
      doubt,
    };
  }

  /** Stores what it knows, and leaves all that happens from now on to the next agent. */
  suspend(): void {
    this.#trySave();
    this.#isReleased = true;
    clearTimeout(this.#timer?.handle);
  }

  /** Takes no more steps. Unless they are to be terminated, its containers are left as they are. */
  async release(how: { terminate: boolean }): Promise<void> {
    this.#isReleased = true;
    clearTimeout(this.#timer?.handle);
    await Promise.all(this.containers.map((container) => container.release(how)));
  }

  save(): void {
    this.#record.addresses = this.runtime.addressesOf(this.spec.uid) ?? this.#record.addresses;
    const text = JSON.stringify(this.#record);
    if (this.#isReleased) throw new Error('the pod has been released');
    if (text !== this.#saved) this.#host.save(this.spec.uid, this.#record);
    this.#saved = text;
  }

  wake(delayMs = 0): void {
    const at = performance.now() + delayMs;
    if (this.#isReleased || (this.#timer && this.#timer.at <= at)) return;
    clearTimeout(this.#timer?.handle);
    this.#timer = { at, handle: setTimeout(() => this.#step(), Math.min(delayMs, MAX_TIMER_MS)) };
  }

  note(container: string, type: 'Normal' | 'Warning', reason: string, message: string): void {
    this.#host.note({
      uid: this.spec.uid,
      container,
      reason,
      message: message.slice(0, 512),
      normal: type === 'Normal',
    });
  }

  #trySave(): void {
    try {
      this.save();
    } catch {
      // The next step tries again, or the next agent finds the same in the runtime.
    }
  }

  #doubtReport(): wire.PodReport.Doubt.$Properties {
    const runs = this.containers.flatMap(({ name, record: { unconfirmedRun } }) =>
      unconfirmedRun === undefined ? [] : [[name, unconfirmedRun] as const],
    );
    const pod = runs.length > 0 ? `${this.spec.namespace}/${this.spec.name}` : undefined;
    return { isCopy: this.#record.isCopy, firstRuns: Object.fromEntries(runs), pod };
  }

  #step(): void {
    this.#timer = undefined;
    if (!this.#record.finished) this.#carryOut(this.#nextStep());
    try {
      if (this.containers.some(({ isAboutToSave }) => isAboutToSave)) this.wake(QUICK_START_MS);
      else this.save();
      if (this.#record.finished) this.runtime.retire(this.spec.uid);
      else this.#updateAfterOutdatedStarts();
    } catch {
      this.wake(SAVE_RETRY_MS);
    }
    this.#host.changed(this.spec.uid);
  }

  #updateAfterOutdatedStarts(): void {
    const underWay = this.#outdatedStarts.filter(({ isStarting }) => isStarting);
    if (underWay.length < this.#outdatedStarts.length) this.runtime.update(this.spec);
    this.#outdatedStarts = underWay;
  }

  /** Its times are by performance.now(). */
  #nextStep(): Step {
    const { permittedAt, stopGraceSeconds, failure, initializedIn, endingSince } = this.#record;
    const time = performance.now();
    const timeOf = (timestamp: Timestamp): number => time - millisecondsSince(timestamp);
    const state = {
      containers: new Map(this.containers.map(({ name, state }) => [name, state])),
      startedAt: permittedAt && timeOf(permittedAt),
      stopGraceSeconds,
      failure,
      isInitialized: initializedIn !== undefined,
      termination: endingSince && { since: timeOf(endingSince) },
    };
    return nextStep(this.lifecycleSpec, state, time);
  }

  #carryOut({ actions, failure, isInitialized, termination, isFinished, wakeAt }: Step): void {
    const record = this.#record;
    // The cluster must have stored the pod's start first.
    if (!record.permittedAt && !termination) return;
    record.failure = failure;
    if (isInitialized) record.initializedIn ??= bootId();
    if (termination) record.endingSince ??= now();
    for (const action of actions) this.#perform(action, termination?.graceEndsAt ?? Infinity);
    if (isFinished) this.#finish();
    else if (wakeAt < Infinity) this.wake(Math.max(0, wakeAt - performance.now()));
  }

  #perform(action: Action, graceEndsAt: number): void {
    const container = this.containers.find(({ name }) => name === action.container) as ContainerWorker;
    switch (action.type) {
      case 'start':
        return container.start();
      case 'wait':
        return container.showWait();
      case 'replace':
        return container.run?.replace();
      case 'stop':
        container.cancelStart();
        return container.run?.stop(graceEndsAt, action.maySignal);
    }
  }

  #finish(): void {
    this.#record.finished = true;
    const containers = this.spec.containers.map(({ name, role }) => ({ name, role }));
    const { uid, name, namespace } = this.spec;
    const withoutSecrets = encodeBody(wire.PodSpec, {
      uid,
      name,
      namespace,
      restartPolicy: wire.PodSpec.RestartPolicy.NEVER,
      containers,
      sandbox: this.spec.sandbox && {},
    });
    this.#record.spec = Buffer.from(withoutSecrets).toString('base64');
  }

  /** What a service's init containers set up may have gone with the reboot. A job's never run twice. */
  #initializeAgainAfterReboot(): void {
    const record = this.#record;
    if (record.finished || record.initializedIn === undefined || record.initializedIn === bootId()) return;
    record.initializedIn = undefined;
    for (const container of this.containers)
      if (container.isInit && container.isService) container.record.mustRestart = true;
  }
}
