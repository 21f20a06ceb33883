import { setImmediate as nextTurn } from 'node:timers/promises';
import { Subscription } from 'rxjs';
import { restartDelayMs } from '../../lifecycle/back-off.ts';
import type { Peripheral } from '../../resources/peripheral.ts';
import { messageOf } from '../../telemetry/logger.ts';
import { deviceSpecOf } from './device-spec.ts';
import type { PeripheralSecrets } from './peripheral-secrets.ts';
import { withReport, type Reported } from './reported.ts';
import type {
  PeripheralReport,
  Discovered,
  PeripheralNews,
  PeripheralsFacet,
} from '../../session/peripherals.ts';
import { DeviceError, NotRunError, TooLargeError, isDeviceError } from '../../session/errors.ts';
import type { DeviceSession } from '../../session/device-session.ts';
import { subscribeOrClose } from '../../session/internal-error.ts';

/** The key of the list command among the retries. No peripheral has this name. */
const LIST = '';
const STEPS_PER_TURN = 32;

export interface DevicePeripheralsContext {
  /** The Peripherals that the device should have, by name. */
  wanted(): ReadonlyMap<string, Peripheral>;
  secrets: PeripheralSecrets;
  reported(name: string): void;
  discovered(): void;
  /** It has sent all that was due. */
  idle(): void;
}

/** What one session has been told. */
interface Progress {
  session: DeviceSession;
  /** The revisions on the device, by name; 0 for one that it holds without saying which. Undefined until it has listed them. */
  revisions?: Map<string, number>;
  /** Each step looks at them all, and a bridge has hundreds. */
  wantedRevisions: WeakMap<Peripheral, number>;
  /** For those that failed on a device that may not try again by itself. */
  retries: Map<string, { failures: number; at: number }>;
  /** Those whose revision it has echoed, and which it therefore tries again by itself. */
  ownRetries: Set<string>;
  /** Why the latest spec has not reached the device. What it says of an earlier one must not hide that. */
  undelivered: Map<string, string>;
  discovered?: Discovered[];
  isUnable?: boolean;
}

const isRetryDue = ({ retries }: Progress, name: string): boolean =>
  performance.now() >= (retries.get(name)?.at ?? Infinity);

/** Throws for the list, which comes first, so nothing else is tried on a device that has no such facet. */
function facetOf({ session }: Progress): PeripheralsFacet {
  if (!session.peripherals) throw new DeviceError('NotSupported', 'its protocol has none');
  return session.peripherals;
}

/** Keeps one device's peripherals in step with the cluster, one command at a time. */
export class DevicePeripherals {
  readonly reports = new Map<string, Reported>();
  readonly #context: DevicePeripheralsContext;
  #progress: Progress | undefined;
  #subscription = Subscription.EMPTY;
  #timer: NodeJS.Timeout | undefined;
  #isBusy = false;
  #areReportsOld = false;

  constructor(context: DevicePeripheralsContext) {
    this.#context = context;
  }

  get isBusy(): boolean {
    return this.#isBusy;
  }

  /** What the device has found, if it has said so in this session. */
  get discovered(): Discovered[] | undefined {
    return this.#progress?.discovered;
  }

  /** Whether the device is known to hold none. */
  get isEmpty(): boolean {
    return !this.#isBusy && (this.#progress?.revisions?.size === 0 || this.#progress?.isUnable === true);
  }

  /** What it said before it went offline is still to be written, but is not known to hold when it returns. */
  wentOffline(): void {
    this.#areReportsOld = true;
  }

  /** Call with the device's session whenever that or its Peripherals may have changed. */
  follow(session: DeviceSession | undefined): void {
    if (session && this.#areReportsOld) {
      this.reports.clear();
      this.#areReportsOld = false;
    }
    if (session !== this.#progress?.session) {
      this.#subscription.unsubscribe();
      clearTimeout(this.#timer);
      this.#progress = session && {
        session,
        wantedRevisions: new WeakMap(),
        retries: new Map(),
        ownRetries: new Set(),
        undelivered: new Map(),
      };
      this.#subscription = session?.peripherals
        ? subscribeOrClose(session, session.peripherals.news$, (news) => this.#takeUnasked(news))
        : Subscription.EMPTY;
    }
    if (!this.#isBusy) void this.#work();
  }

  /** Without waiting for answers: the session is about to close. */
  deleteAll(): void {
    const progress = this.#progress;
    for (const name of progress?.revisions?.keys() ?? []) void this.#delete(progress as Progress, name);
  }

  async #work(): Promise<void> {
    this.#isBusy = true;
    for (let step, count = 1; (step = this.#nextStep()); count++) {
      await step;
      // A stock device's session answers at once, and its hundreds would hold up every other device.
      if (count % STEPS_PER_TURN === 0) await nextTurn();
    }
    this.#isBusy = false;
    this.#context.idle();
  }

  #nextStep(): Promise<void> | undefined {
    const progress = this.#progress;
    if (!progress?.session.isOpen) return undefined;
    const byName = this.#context.wanted();
    const wanted = [...byName.values()];
    const isWanted = (name: string): boolean => byName.has(name);
    for (const known of [this.reports, progress.undelivered])
      for (const name of known.keys()) if (!isWanted(name)) known.delete(name);
    const isListDue = wanted.length > 0 && isRetryDue(progress, LIST);
    if (progress.isUnable && !isListDue && wanted.every(({ metadata }) => this.reports.has(metadata.name)))
      return undefined;
    // Before the list, whose messages may quote a Secret.
    const reading = this.#readSecrets(wanted);
    if (reading) return reading;
    if (!progress.revisions) return this.#list(progress);
    const surplus = [...progress.revisions.keys()].find((name) => !isWanted(name));
    if (surplus !== undefined) return this.#delete(progress, surplus);
    // Reporters first, since others' metrics name them.
    const due = wanted
      .flatMap((each) => this.#context.secrets.resolved(each) ?? [])
      .filter((each) => this.#isDue(progress, each));
    const next = due.find(({ spec }) => spec.type === 'MetricsReporter') ?? due[0];
    return next && this.#ensure(progress, next);
  }

  #readSecrets(wanted: Peripheral[]): Promise<void> | undefined {
    const reads = wanted.flatMap((each) => this.#context.secrets.refresh(each) ?? []);
    return reads.length > 0 ? Promise.all(reads).then(() => {}) : undefined;
  }

  #isDue(progress: Progress, peripheral: Peripheral): boolean {
    const { name } = peripheral.metadata;
    const revision =
      progress.wantedRevisions.get(peripheral) ?? facetOf(progress).revisionOf(deviceSpecOf(peripheral));
    progress.wantedRevisions.set(peripheral, revision);
    return progress.revisions?.get(name) !== revision || isRetryDue(progress, name);
  }

  async #list(progress: Progress): Promise<void> {
    const failures = progress.retries.get(LIST)?.failures ?? 0;
    progress.retries.delete(LIST);
    const onList = (news: PeripheralNews): void => {
      progress.revisions = new Map(news.reports.map(({ name, revision }) => [name, revision]));
      progress.ownRetries = new Set(news.reports.flatMap(({ name, revision }) => (revision ? name : [])));
      this.#take(news);
    };
    try {
      await facetOf(progress).list(onList);
      progress.isUnable = false;
    } catch (error) {
      if (!progress.session.isOpen) return;
      progress.isUnable = true;
      const isFinal = isDeviceError(error, 'NotSupported');
      const what = isFinal ? 'takes no peripherals' : 'did not list its peripherals, and will be asked again';
      this.#failAll(progress, `the device ${what}: ${messageOf(error)}`);
      if (!isFinal) this.#retryLater(progress, LIST, failures + 1);
    }
  }

  async #delete(progress: Progress, name: string): Promise<void> {
    // Whatever the answer: a device may have some built in.
    progress.revisions?.delete(name);
    await facetOf(progress)
      .delete(name)
      .catch(() => {});
  }

  async #ensure(progress: Progress, peripheral: Peripheral): Promise<void> {
    const spec = deviceSpecOf(peripheral);
    const { name } = spec;
    const revision = facetOf(progress).revisionOf(spec);
    const { session, revisions, retries } = progress;
    const failures = revisions?.get(name) === revision ? (retries.get(name)?.failures ?? 0) : 0;
    let isInHand = false;
    const onReport = (report: PeripheralReport): void => {
      const { values, unknown, refused } = this.reports.get(name) ?? {};
      const declared = new Set(spec.properties.map((each) => each.name));
      for (const known of [values, unknown, refused])
        for (const key of known?.keys() ?? []) if (!declared.has(key)) known?.delete(key);
      progress.undelivered.delete(name);
      this.#take({ reports: [{ ...report, name }], discovered: [] });
      isInHand = report.revision !== 0 || report.state !== 'Errored';
      if (report.revision !== 0) progress.ownRetries.add(name);
    };
    revisions?.set(name, revision);
    retries.delete(name);
    progress.ownRetries.delete(name);
    try {
      await facetOf(progress).ensure(spec, onReport);
    } catch (error) {
      if (!session.isOpen) return;
      const message =
        error instanceof DeviceError ? error.message : `the device did not take it: ${messageOf(error)}`;
      if (error instanceof NotRunError) progress.undelivered.set(name, message);
      else progress.undelivered.delete(name);
      this.#fail(name, message);
      if (error instanceof TooLargeError) return;
    }
    if (!isInHand) this.#retryLater(progress, name, failures + 1);
  }

  #retryLater({ retries }: Progress, name: string, failures: number): void {
    retries.set(name, { failures, at: performance.now() + restartDelayMs(failures) });
    const arm = (): void => {
      const dueAt = Math.min(
        ...[...retries.values()].map(({ at }) => at).filter((at) => at > performance.now()),
      );
      clearTimeout(this.#timer);
      if (dueAt < Infinity)
        this.#timer = setTimeout(
          () => (arm(), this.follow(this.#progress?.session)),
          dueAt - performance.now() + 5,
        ).unref();
    };
    arm();
  }

  /** Nothing is sent without a list, so a later Peripheral has the device asked again. */
  #failAll(progress: Progress, message: string): void {
    progress.revisions = undefined;
    for (const name of this.#context.wanted().keys()) this.#fail(name, message);
  }

  #fail(name: string, message: string): void {
    this.#take({ reports: [{ name, state: 'Errored', message, values: [], revision: 0 }], discovered: [] });
  }

  #takeUnasked(news: PeripheralNews): void {
    const progress = this.#progress;
    this.#take(news);
    for (const { name, state } of news.reports) {
      if (
        !progress ||
        !this.reports.has(name) ||
        progress.ownRetries.has(name) ||
        progress.undelivered.has(name)
      )
        continue;
      if (state === 'Connected') progress.retries.delete(name);
      else if (state === 'Errored' && !progress.retries.has(name)) this.#retryLater(progress, name, 1);
    }
  }

  #take({ reports, discovered, hasFoundNone }: PeripheralNews): void {
    const wanted = this.#context.wanted();
    for (const report of reports) {
      const { name } = report;
      const peripheral = wanted.get(name);
      if (!peripheral) continue;
      const message = this.#progress?.undelivered.get(name);
      const shown: PeripheralReport = message ? { ...report, state: 'Errored', message } : report;
      const safe = this.#context.secrets.redact(peripheral, shown, this.#progress?.session.peripherals);
      this.reports.set(name, withReport(this.reports.get(name), safe, peripheral.spec.properties));
      this.#context.reported(name);
    }
    if (!this.#progress || (discovered.length === 0 && !hasFoundNone)) return;
    this.#progress.discovered = discovered;
    this.#context.discovered();
  }
}
