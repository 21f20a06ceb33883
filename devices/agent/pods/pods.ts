import type { Socket } from 'node:net';
import { isService } from '../../../src/lifecycle/restart-policy.ts';
import type { LogSource } from '../../../src/logs/read-log.ts';
import { CmdKind, decodeBody, encodeBody, ErrorKind, MsgKind, wire } from '../../../src/protocol/envelope.ts';
import { shortHash } from '../../../src/protocol/pod-hashes.ts';
import { unmetNeed } from '../../../src/protocol/pod-needs.ts';
import { wholeSpec } from '../../../src/protocol/spec-change.ts';
import type { AllowedFeature } from '../../../src/protocol/vocabulary.ts';
import { CommandError, type Device, type DeviceLog, type Message } from '../../client/device.ts';
import { requireAllowed } from '../access/permissions.ts';
import type { JobHistory, PastOutcome } from './job-history.ts';
import { lifecycleSpecOf } from './lifecycle-spec.ts';
import { pastOutcomeOf, RAN_BEFORE, withPastOutcome } from './past-outcome.ts';
import type { PodRecord, RunRecord } from './pod-record.ts';
import type { PodStore } from '../../state/pod-store.ts';
import { PodWorker, type Host } from './pod-worker.ts';
import { StatusManager } from '../../client/status-manager.ts';
import type { Instance, RunId, Runtime } from './runtime.ts';
import type { Shutdowns } from './shutdowns.ts';

/** A probe that keeps failing costs the link one message in this time. */
const EVENT_INTERVAL_MS = 1_800_000;

/** After the agent's start, jobs wait this long for a link, and so many times longer for a gateway that has one. */
const CONFIRM_TIMEOUT = { ms: 60_000, timesIfLinked: 5 };

export interface PodsOptions {
  store: Pick<PodStore<PodRecord>, 'uids' | 'load' | 'isCopy' | 'save' | 'forget' | 'remove'>;
  runtimes: { processes: Runtime; containers: Runtime };
  /** These two are absent where there is no machine and no disk. */
  shutdowns?: Shutdowns;
  history?: JobHistory;
  confirmTimeoutMs?: number;
  allow: readonly AllowedFeature[];
  log: DeviceLog;
  /** Sends a message unasked, if there is a link. */
  report: (message: Message) => void;
}

/** The pods on this device, and the gateway's commands about them. */
export class Pods {
  readonly calls: Device['calls'] = {
    [CmdKind.POD_LIST]: (body) => {
      this.#hasGateway = true;
      return this.#statusManager.list(decodeBody(wire.PodListCmd, body));
    },
    [CmdKind.POD_PUT]: (body) => this.#put(decodeBody(wire.PodPutCmd, body)),
    [CmdKind.POD_START]: (body) =>
      this.#change(decodeBody(wire.PodRef, body).uid, (worker) => worker.permit()),
    [CmdKind.POD_STOP]: (body) => {
      const { uid, graceSeconds, reason, message } = decodeBody(wire.PodStopCmd, body);
      return this.#change(uid, (worker) => {
        worker.stop(graceSeconds, reason ? { reason, message } : undefined);
        worker.confirm();
      });
    },
    [CmdKind.POD_DROP]: (body) =>
      this.#drop(decodeBody(wire.PodRef, body).uid).then(() => this.#statusManager.reply()),
  };
  readonly #options: PodsOptions;
  readonly #workers = new Map<string, PodWorker>();
  readonly #statusManager: StatusManager;
  /** The time of each Event. */
  readonly #notedAt = new WeakMap<PodWorker, Map<string, number>>();
  readonly #host: Host;
  readonly #startedAt = performance.now();
  #hasGateway = false;
  #lastSaveFailed = false;
  #suspended: Promise<void> | undefined;

  constructor(options: PodsOptions) {
    this.#options = options;
    this.#statusManager = new StatusManager(this.#workers, options.report);
    this.#host = {
      shutdowns: options.shutdowns,
      runtimeFor: ({ sandbox }) => options.runtimes[sandbox ? 'containers' : 'processes'],
      confirmDeadline: () =>
        this.#startedAt +
        (options.confirmTimeoutMs ?? CONFIRM_TIMEOUT.ms) *
          (this.#hasGateway ? CONFIRM_TIMEOUT.timesIfLinked : 1),
      save: (uid, record) => this.#save(uid, record),
      changed: (uid) => this.#statusManager.changed(uid),
      note: (event) => this.#note(event),
    };
  }

  /** Resumes the pods on disk. One whose record is damaged is removed, and the gateway then finds it gone. */
  async load(): Promise<void> {
    const { store, allow, log } = this.#options;
    for (const uid of store.uids()) {
      try {
        const worker = this.#addWorker(uid, store.load(uid));
        worker.doubt({ isCopy: store.isCopy(uid) });
        if (worker.record.isCopy) log.warn("a job's record is a copy; it waits for a gateway", { uid });
        const message = unmetNeed(worker.spec, allow);
        if (message) worker.stop(0, { reason: 'NotAllowed', message });
      } catch (error) {
        log.warn("a pod's record is damaged; removing the pod", { uid, error: (error as Error).message });
        await this.#drop(uid).catch(() => {});
      }
    }
    this.#options.shutdowns?.keepOnly(this.#runningJobs.map(({ began }) => began.bootId));
  }

  /** Call as soon as the agent is told to stop: the machine may be going down, and no later exit be a job's own. */
  suspend(): void {
    const leavesJobs = this.#runningJobs.length > 0;
    this.#suspended = Promise.resolve(this.#options.shutdowns?.close({ leavesJobs }));
    for (const worker of this.#workers.values()) worker.suspend();
  }

  /** With `remove`, the pods are killed and forgotten; otherwise they run on without the agent. */
  async close({ remove }: { remove: boolean }): Promise<void> {
    await Promise.all(
      [...this.#workers].map(([uid, worker]) =>
        remove ? this.#drop(uid, { terminate: false }) : worker.release({ terminate: false }),
      ),
    );
    await this.#suspended;
    if (remove) await this.#options.shutdowns?.close({ leavesJobs: false });
  }

  async dropAll(): Promise<void> {
    if (this.#workers.size > 0) this.#options.log.warn('this device is retired; removing its pods');
    await Promise.all([...this.#workers.keys()].map((uid) => this.#drop(uid)));
  }

  digest(): Uint8Array {
    return this.#statusManager.digest();
  }

  has(uid: string): boolean {
    return this.#workers.has(uid);
  }

  /** Throws unless it is running. */
  instanceOf(uid: string, container: string): Instance {
    const instance = this.#require(uid).containers.find(({ name }) => name === container)?.run?.instance;
    if (!instance)
      throw new CommandError(`container "${container}" is not running`, { kind: ErrorKind.NOT_FOUND });
    return instance;
  }

  log(id: RunId): LogSource {
    return this.#require(id.podUid).runtime.log(id);
  }

  dialLoopback(uid: string, port: number, signal: AbortSignal): Promise<Socket> {
    const { runtime, spec } = this.#require(uid);
    if (!spec.sandbox || spec.sandbox.hostNetwork)
      requireAllowed(this.#options.allow, 'port-forward', 'port forwarding');
    return runtime.dialLoopback(uid, port, signal);
  }

  get #runningJobs(): RunRecord[] {
    const containers = [...this.#workers.values()].flatMap((worker) => worker.containers);
    return containers.flatMap(({ runsToCompletion, record }) => (runsToCompletion && record.run) || []);
  }

  #require(uid: string): PodWorker {
    const worker = this.#workers.get(uid);
    if (!worker) throw new CommandError('the device does not have this pod', { kind: ErrorKind.NOT_FOUND });
    return worker;
  }

  #addWorker(uid: string, record: PodRecord): PodWorker {
    const worker = new PodWorker(record, this.#host);
    this.#workers.set(uid, worker);
    this.#notedAt.set(worker, new Map());
    if (this.#suspended) worker.suspend();
    return worker;
  }

  async #put(put: wire.PodPutCmd): Promise<Message> {
    const spec = wholeSpec(put, (hash) =>
      [...this.#workers.values()].map((worker) => worker.encodedSpec(hash)).find(Boolean),
    );
    const decoded = decodeBody(wire.PodSpec, spec);
    const { uid, containers } = decoded;
    const unmet = unmetNeed(decoded, this.#options.allow);
    if (unmet) throw new CommandError(unmet, { kind: ErrorKind.NOT_SUPPORTED });
    if (!containers.every(({ name }) => /^[a-z0-9-]{1,63}$/.test(name)))
      throw new CommandError('not a container name');
    if (put.again && !this.#workers.has(uid)) await this.#drop(uid);
    if (!this.#workers.has(uid)) this.#admit(decoded, spec);
    return this.#change(uid, (worker) => worker.update(spec, shortHash(spec)));
  }

  #admit(spec: wire.PodSpec, encoded: Uint8Array): void {
    const { uid, namespace, name, onceByName } = spec;
    const pod = lifecycleSpecOf(spec);
    const hasJob = pod.containers.some((container) => !isService(pod, container));
    const key = onceByName ? `${namespace}/${name}` : uid;
    const fresh: PodRecord = {
      version: 1,
      spec: Buffer.from(encoded).toString('base64'),
      specHash: shortHash(encoded),
      jobKey: hasJob ? key : undefined,
      containers: {},
    };
    const past = hasJob ? this.#pastOutcomeOf(key) : undefined;
    const record = past ? withPastOutcome(fresh, past) : fresh;
    this.#save(uid, record);
    const worker = this.#addWorker(uid, record);
    const [container = ''] = Object.keys(past?.containers ?? {});
    // After the answer, from which the gateway learns that the pod is here.
    if (past) setTimeout(() => worker.note(container, 'Warning', 'RanBefore', RAN_BEFORE));
  }

  #pastOutcomeOf(key: string): PastOutcome | undefined {
    const twin = [...this.#workers.values()].find(({ record }) => record.jobKey === key);
    return (twin && pastOutcomeOf(twin.record)) ?? this.#options.history?.find(key);
  }

  #remember(record: PodRecord | undefined): void {
    try {
      const outcome = record?.jobKey && pastOutcomeOf(record);
      if (outcome) this.#options.history?.add(record.jobKey as string, outcome);
    } catch {
      // On a full disk, dropping pods is how room is made.
    }
  }

  #change(uid: string, change: (worker: PodWorker) => void): Message {
    const worker = this.#require(uid);
    change(worker);
    return this.#statusManager.reply(worker);
  }

  async #drop(uid: string, how = { terminate: true }): Promise<void> {
    const { store, runtimes } = this.#options;
    this.#remember(this.#workers.get(uid)?.record);
    const released = this.#workers.get(uid)?.release(how);
    this.#workers.delete(uid);
    try {
      store.forget(uid);
    } finally {
      await released;
      await Promise.all(Object.values(runtimes).map((runtime) => runtime.remove(uid)));
    }
    store.remove(uid);
  }

  #save(uid: string, record: PodRecord): void {
    try {
      this.#options.store.save(uid, record);
      this.#lastSaveFailed = false;
    } catch (cause) {
      const { code, message } = cause as NodeJS.ErrnoException;
      if (!this.#lastSaveFailed)
        this.#options.log.warn('the state directory cannot be written', { error: message });
      this.#lastSaveFailed = true;
      throw new Error(
        `the device cannot write its state: ${code === 'ENOSPC' ? 'no space left on device' : (code ?? message)}`,
        { cause },
      );
    }
  }

  #note(event: wire.PodEventMsg.$Properties): void {
    const worker = this.#workers.get(event.uid ?? '');
    const notedAt = worker && this.#notedAt.get(worker);
    // The first word tells one kind of probe from another.
    const key = `${event.container} ${event.reason} ${event.normal ? event.message : event.message?.split(' ')[0]}`;
    if (!notedAt || performance.now() < (notedAt.get(key) ?? -Infinity) + EVENT_INTERVAL_MS) return;
    notedAt.set(key, performance.now());
    this.#options.report({ kind: MsgKind.POD_EVENT, payload: encodeBody(wire.PodEventMsg, event) });
  }
}
