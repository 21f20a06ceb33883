import { decodeBody, encodeBody, wire } from '../../../src/protocol/envelope.ts';
import { DEADLINE_EXCEEDED, INTERRUPTED, MAX_TIMER_MS } from '../../../src/protocol/vocabulary.ts';
import { bootId } from '../../system/system-info.ts';
import { timerMs } from './actions.ts';
import { ContainerWorker, QUICK_START_MS, type PodContext } from './container-worker.ts';
import { millisecondsSince, now } from './timestamp.ts';
import type { PodRecord } from './pod-record.ts';
import type { Runtime } from './runtime.ts';

const { Role } = wire.ContainerSpec;
const SAVE_RETRY_MS = 10_000;

export interface Host {
  shutdowns: PodContext['shutdowns'];
  runtimeFor(spec: wire.PodSpec): Runtime;
  /** How much longer a job that is in doubt waits for a gateway. */
  holdMs(): number;
  /** Throws if the disk will not take it. */
  save(uid: string, record: PodRecord): void;
  /** Its report may have changed. */
  changed(uid: string): void;
  note(event: wire.PodEventMsg.$Properties): void;
}

/** Runs one pod from its record, with or without a link. Every event just has it take its next step. */
export class PodWorker implements PodContext {
  spec: wire.PodSpec;
  readonly runtime: Runtime;
  readonly shutdowns: PodContext['shutdowns'];
  readonly containers: ContainerWorker[];
  readonly #record: PodRecord;
  readonly #host: Host;
  #saved: string;
  #timer: { at: number; handle: NodeJS.Timeout } | undefined;
  #isReleased = false;
  #isResumed = false;

  constructor(record: PodRecord, host: Host) {
    this.#record = record;
    this.#host = host;
    this.shutdowns = host.shutdowns;
    this.spec = decodeBody(wire.PodSpec, Buffer.from(record.spec, 'base64'));
    this.runtime = host.runtimeFor(this.spec);
    if (!record.finished) this.runtime.hold(this.spec, record.addresses);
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

  get holdMs(): number {
    if (!this.isInDoubt) return 0;
    return this.#record.isCopy ? Infinity : this.#host.holdMs();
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
    const containers = this.containers.flatMap((container) => container.report(this.#isEnding) ?? []);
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

  #withRole(...roles: wire.ContainerSpec.Role[]): ContainerWorker[] {
    return this.containers.filter(({ spec }) => roles.includes(spec.role));
  }

  get #hasRunItsCourse(): boolean {
    const initHasFailed = this.#withRole(Role.INIT).some(
      ({ isDone, record }) => isDone && record.ended?.exitCode !== 0,
    );
    return initHasFailed || this.#withRole(Role.MAIN).every(({ isDone }) => isDone);
  }

  get #isEnding(): boolean {
    return (
      this.#record.stopGraceSeconds !== undefined ||
      this.#record.failure !== undefined ||
      this.#hasRunItsCourse
    );
  }

  #step(): void {
    this.#timer = undefined;
    if (!this.#record.finished) {
      this.#record.failure ??= this.#interruption() ?? this.#checkDeadline();
      if (this.#isEnding) this.#shutDown();
      else if (this.#record.permittedAt) this.#startWhatIsDue();
    }
    try {
      if (this.containers.some(({ isAboutToSave }) => isAboutToSave)) this.wake(QUICK_START_MS);
      else this.save();
      if (this.#record.finished) this.runtime.retire(this.spec.uid);
    } catch {
      this.wake(SAVE_RETRY_MS);
    }
    this.#host.changed(this.spec.uid);
  }

  /** A job that is cut off takes its pod with it, but not from under a service that runs beside it. */
  #interruption(): PodRecord['failure'] {
    const hasService = this.#withRole(Role.MAIN).some(({ isService }) => isService);
    const container = (hasService ? this.#withRole(Role.INIT) : this.containers).find(
      ({ record }) => record.ended?.reason === INTERRUPTED,
    );
    return (
      container && {
        reason: INTERRUPTED,
        message: `container "${container.name}": ${container.record.ended?.message}`,
      }
    );
  }

  #checkDeadline(): PodRecord['failure'] {
    const { permittedAt } = this.#record;
    if (!permittedAt || !this.spec.deadlineSeconds || this.#hasRunItsCourse) return undefined;
    const leftMs = this.spec.deadlineSeconds * 1000 - millisecondsSince(permittedAt);
    if (leftMs <= 0) return DEADLINE_EXCEEDED;
    this.wake(leftMs);
    return undefined;
  }

  #startWhatIsDue(): void {
    for (const container of this.#withRole(Role.INIT, Role.SIDECAR)) {
      container.ensure();
      const isThrough =
        container.spec.role === Role.SIDECAR ? container.record.run?.hasStarted : container.isDone;
      if (!isThrough && this.#record.initializedIn === undefined) return;
    }
    this.#record.initializedIn ??= bootId();
    for (const container of this.#withRole(Role.MAIN)) {
      container.ensure();
      // As on a kubelet, the next waits for this one's postStart hook.
      if (container.isActive && !container.record.run?.hasRunPostStart) return;
    }
  }

  /** All hooks run at once, but sidecars get SIGTERM last, and in the reverse of their order. */
  #shutDown(): void {
    const graceSeconds = this.#record.stopGraceSeconds ?? this.spec.graceSeconds;
    const active = this.containers.filter(({ isActive }) => isActive);
    const killAt =
      performance.now() + timerMs(graceSeconds) - millisecondsSince((this.#record.endingSince ??= now()));
    for (const container of active) container.cancelStart();
    const first = active.filter(({ spec }) => spec.role !== Role.SIDECAR);
    for (const container of active)
      container.run?.stop(killAt, (first.length > 0 ? first : active.slice(-1)).includes(container));
    if (active.length > 0) return;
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
    for (const container of this.#withRole(Role.INIT))
      if (container.isService) container.record.mustRestart = true;
  }
}
