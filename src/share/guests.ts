import { LaterFormat, PodStore } from '../../devices/state/pod-store.ts';
import { StatusManager } from '../../devices/client/status-manager.ts';
import { CommandError, type Device, type Message } from '../../devices/client/device.ts';
import { WorkQueue } from '../kube/work-queue.ts';
import { CmdKind, decodeBody, ErrorKind, wire } from '../protocol/envelope.ts';
import { shortHash } from '../protocol/pod-hashes.ts';
import { neededFeatures } from '../protocol/pod-needs.ts';
import { wholeSpec } from '../protocol/spec-change.ts';
import { messageOf } from '../telemetry/logger.ts';
import { forbiddenIn } from './guest-admission.ts';
import { GuestReconciler, type ReconcilerContext } from './guest-reconciler.ts';
import { Guest, type GuestRecord } from './guest.ts';

/** What a borrower can make the lender's disk hold, for each architecture. */
const MAX = { guests: 10_000, bytes: 256 * 1024 * 1024 };

/** What stays as it is in a pod that exists. Later checks read the record, so that must not say otherwise. */
function shapeOf(spec: wire.PodSpec): string {
  const { name, sandbox, containers, volumes } = spec;
  const names = [containers, volumes].map((all) => all.map((each) => each.name));
  return JSON.stringify([
    name,
    Boolean(sandbox),
    sandbox?.hostNetwork,
    sandbox?.ports?.length,
    names,
    neededFeatures(spec),
  ]);
}

export interface GuestsOptions extends Omit<ReconcilerContext, 'save'> {
  directory: string;
  report: (message: Message) => void;
}

/** The guests of one architecture, and the borrower's commands about them. */
export class Guests {
  readonly calls: Device['calls'] = {
    [CmdKind.POD_LIST]: (body) => this.book.list(decodeBody(wire.PodListCmd, body)),
    [CmdKind.POD_PUT]: (body) => this.#put(decodeBody(wire.PodPutCmd, body)),
    [CmdKind.POD_START]: (body) =>
      this.#change(decodeBody(wire.PodRef, body).uid, () => ({ permitted: true })),
    [CmdKind.POD_STOP]: (body) => {
      const { uid, graceSeconds, reason, message } = decodeBody(wire.PodStopCmd, body);
      return this.#change(uid, ({ stopGraceSeconds = Infinity, failure }) => ({
        stopGraceSeconds: Math.min(graceSeconds, stopGraceSeconds),
        failure: failure ?? (reason ? { reason, message } : undefined),
      }));
    },
    [CmdKind.POD_DROP]: (body) => {
      this.#drop(decodeBody(wire.PodRef, body).uid);
      return this.book.reply();
    },
  };
  readonly book: StatusManager;
  readonly #options: GuestsOptions;
  readonly #store: PodStore<GuestRecord>;
  readonly #reconciler: GuestReconciler;
  readonly #queue: WorkQueue;
  readonly #guests = new Map<string, Guest>();
  /** Dropped, and not yet gone from the cluster. */
  readonly #leaving = new Map<string, Guest>();
  readonly #uids = new Map<string, string>();

  constructor(options: GuestsOptions) {
    this.#options = options;
    this.#store = new PodStore(options.directory);
    this.book = new StatusManager(this.#guests, options.report);
    this.#reconciler = new GuestReconciler({
      ...options,
      save: (guest, record) => this.#save(guest, record),
    });
    this.#queue = new WorkQueue({
      name: 'guests',
      concurrency: 8,
      log: options.lender.log,
      reconcile: (uid) => this.#reconcile(uid),
    });
  }

  /** Resumes the guests on disk, and looks after all until `signal` aborts. Call it once the watches are in. */
  run(signal: AbortSignal): Promise<void> {
    const { guestPods, log } = this.#options.lender;
    for (const uid of this.#store.uids()) {
      try {
        this.#hold(uid, this.#store.load(uid));
      } catch (error) {
        // Leaving it out would end a guest that a later release, or a sound disk, could still look after.
        if (
          error instanceof LaterFormat ||
          !['ENOENT', undefined].includes((error as NodeJS.ErrnoException).code)
        )
          throw error;
        log.warn({ uid, error: messageOf(error) }, "a guest's record is damaged, and is left out");
        this.#store.remove(uid);
      }
    }
    guestPods.onChange((pod, previous) => {
      const uid = this.#uids.get((pod ?? previous)?.metadata.name ?? '');
      const guest = this.#guests.get(uid ?? '');
      if (!uid || !guest) return;
      // Here, since a pod's last status and its deletion may come before the next step.
      guest.pod = pod ?? previous;
      this.#queue.add(uid);
    }, signal);
    return this.#queue.run(signal);
  }

  has(podName: string): boolean {
    return this.#uids.has(podName);
  }

  /** Throws if there is none. */
  named(uid: string): Guest {
    const guest = this.#guests.get(uid);
    if (!guest) throw new CommandError('the lender does not have this pod', { kind: ErrorKind.NOT_FOUND });
    return guest;
  }

  dropAll(): void {
    for (const uid of this.#guests.keys()) this.#drop(uid);
  }

  #hold(uid: string, record: GuestRecord): Guest {
    const guest = new Guest(record, this.#options.architecture);
    (record.dropped ? this.#leaving : this.#guests).set(uid, guest);
    this.#uids.set(guest.name, uid);
    const { allow, percent } = this.#options.lender.terms;
    const forbidden = record.outcome || percent === 0 ? undefined : forbiddenIn(guest.spec, allow);
    if (forbidden)
      guest.record = {
        ...record,
        stopGraceSeconds: 0,
        failure: { reason: 'NotAllowed', message: forbidden },
      };
    this.#queue.add(uid);
    return guest;
  }

  #save(guest: Guest, record: GuestRecord): void {
    this.#store.save(guest.spec.uid, record);
    guest.record = record;
  }

  #put(put: wire.PodPutCmd): Message {
    const all = [...this.#guests.values()].map(({ record }) => record);
    const bytes = wholeSpec(put, (hash) => {
      const base = all.find(({ specHash, outcome }) => specHash === hash && !outcome);
      return base && Buffer.from(base.spec, 'base64');
    });
    const decoded = decodeBody(wire.PodSpec, bytes);
    const forbidden = forbiddenIn(decoded, this.#options.lender.terms.allow);
    if (forbidden) throw new CommandError(forbidden, { kind: ErrorKind.NOT_SUPPORTED });
    const { uid } = decoded;
    const latest = { spec: Buffer.from(bytes).toString('base64'), specHash: shortHash(bytes) };
    if (all.reduce((sum, { spec }) => sum + spec.length, latest.spec.length) > MAX.bytes)
      throw new CommandError("the lender holds as much of this borrower's as it will; delete some pods");
    if (this.#guests.has(uid)) return this.#update(this.named(uid), decoded, latest);
    if (this.#leaving.has(uid))
      throw new CommandError('the lender is still removing an earlier run of this pod');
    if (all.length >= MAX.guests)
      throw new CommandError(`the lender holds ${MAX.guests} pods; delete finished ones`);
    const record = { version: 1 as const, ...latest };
    this.#store.save(uid, record);
    return this.book.reply(this.#hold(uid, record));
  }

  #update(guest: Guest, wanted: wire.PodSpec, latest: Pick<GuestRecord, 'spec' | 'specHash'>): Message {
    if (!guest.record.outcome && shapeOf(wanted) !== shapeOf(guest.spec))
      throw new CommandError("a pod's containers, volumes and needs cannot change");
    return this.#change(wanted.uid, () => latest);
  }

  #change(uid: string, change: (record: GuestRecord) => Partial<GuestRecord>): Message {
    const guest = this.named(uid);
    if (!guest.record.outcome) this.#save(guest, { ...guest.record, ...change(guest.record) });
    this.#queue.add(uid);
    return this.book.reply(guest);
  }

  #drop(uid: string): void {
    const guest = this.#guests.get(uid);
    if (!guest) return;
    this.#save(guest, { ...guest.record, dropped: true });
    this.#guests.delete(uid);
    this.#leaving.set(uid, guest);
    this.#queue.add(uid);
  }

  async #reconcile(uid: string): Promise<void> {
    const guest = this.#guests.get(uid);
    const leaving = this.#leaving.get(uid);
    if (leaving) {
      await this.#reconciler.remove(leaving);
      this.#store.remove(uid);
      this.#leaving.delete(uid);
      this.#uids.delete(leaving.name);
    }
    if (!guest) return;
    const delayMs = await this.#reconciler.step(guest).finally(() => this.book.changed(uid));
    if (delayMs) this.#queue.addAfter(uid, delayMs);
  }
}
