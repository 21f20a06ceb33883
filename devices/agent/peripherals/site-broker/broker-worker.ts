import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { wire } from '../../../../src/protocol/envelope.ts';
import { NOT_RUN } from '../../../../src/protocol/operations.ts';
import type { ThingChange } from '../../../../src/stock/host.ts';
import type { KnownThing } from '../../../../src/stock/known-thing.ts';
import { CommandError } from '../../../client/device.ts';
import { BrokerSession } from './broker-session.ts';
import { brokerSettingsOf } from './broker-settings.ts';
import { FloodGuard, Flooding } from './flood-guard.ts';
import { MemoFile } from './memo-file.ts';
import type { SiteContext, SiteWorker, Spec } from './site-worker.ts';
import { StatusReports, type Snapshot } from './status-reports.ts';

const { State } = wire.PeripheralStatusMsg;
const RETRY_MS = { first: 500, max: 10_000, afterFlood: 30_000 };
/** A connection that lasted this long was a success. */
const LASTING_MS = 30_000;

export interface BrokerListener {
  /** It has connected or failed, or is gone. */
  brokerChanged(broker: BrokerWorker): void;
  thingChanged(broker: BrokerWorker, thing: KnownThing, what: ThingChange): void;
}

/** Keeps a session with a site's broker. */
export class BrokerWorker implements SiteWorker {
  spec: Spec;
  readonly readings = [];
  /** While it has one that has settled. */
  session: BrokerSession | undefined;
  /** Why it has none. Undefined until its first attempt has ended. */
  failure: string | undefined;
  readonly #context: SiteContext;
  readonly #listener: BrokerListener;
  readonly #reports: StatusReports;
  readonly #floodGuard = new FloodGuard();
  #memoFile: MemoFile;
  #running = new AbortController();
  /** Those of the last session, which are still there while the broker is away. */
  #lastThings: KnownThing[] = [];
  #excess: string | undefined;

  constructor(spec: Spec, context: SiteContext, listener: BrokerListener) {
    this.spec = spec;
    this.#context = context;
    this.#listener = listener;
    this.#reports = new StatusReports(this, context);
    this.#memoFile = new MemoFile(spec.name, spec.connector?.target ?? '', context);
    void this.#run(this.#running.signal);
  }

  get isConnected(): boolean {
    return this.session !== undefined;
  }

  get things(): KnownThing[] {
    return this.session?.host.things.values() ?? this.#lastThings;
  }

  /** Shows why some of its things are not discovered, or no longer does. */
  showExcess(excess: string | undefined): void {
    if (excess === this.#excess) return;
    this.#excess = excess;
    this.#reports.changed(true);
  }

  snapshot(): Snapshot {
    const { session, failure } = this;
    if (!session)
      return { state: failure === undefined ? State.CREATED : State.ERRORED, message: failure ?? '' };
    const { properties, metrics, operations } = this.spec;
    const hasParts = properties.length + metrics.length + operations.length > 0;
    const misplaced = hasParts
      ? 'a broker has no properties, metrics or operations; its devices do'
      : undefined;
    const problems = [misplaced, this.#excess, ...session.host.problems.list];
    return { state: State.CONNECTED, message: problems.filter(Boolean).join('; ') };
  }

  wholeStatus(): wire.PeripheralStatusMsg.$Properties {
    return this.#reports.whole();
  }

  update(spec: Spec): void {
    const isSameWay = isDeepStrictEqual(spec.connector, this.spec.connector);
    const target = spec.connector?.target ?? '';
    this.spec = spec;
    this.#reports.edited();
    if (isSameWay) return;
    this.#running.abort();
    this.#running = new AbortController();
    this.#lose(undefined);
    if (target !== this.#memoFile.target) {
      this.#lastThings = [];
      this.#memoFile.remove();
      this.#memoFile = new MemoFile(spec.name, target, this.#context);
    }
    void this.#run(this.#running.signal);
  }

  sampleNow(): void {}

  operate(): Promise<string[]> {
    return Promise.reject(new CommandError(`${NOT_RUN}a broker has no operations; its devices do`));
  }

  close(isDeleted = false): void {
    this.#running.abort();
    this.session = undefined;
    this.#reports.close();
    if (isDeleted) this.#memoFile.remove();
    else this.#memoFile.flush();
  }

  async #run(signal: AbortSignal): Promise<void> {
    for (let failures = 0; !signal.aborted; failures++) {
      const startedAt = performance.now();
      const cause = await this.#serve(signal).catch((error: Error) => error);
      if (signal.aborted) return;
      this.#lose(cause.message || cause.name);
      if (performance.now() > startedAt + LASTING_MS) failures = 0;
      const delayMs =
        cause instanceof Flooding
          ? RETRY_MS.afterFlood
          : Math.min(RETRY_MS.first * 2 ** failures, RETRY_MS.max);
      await sleep(delayMs, undefined, { signal, ref: false }).catch(() => {});
    }
  }

  /** Resolves to why the session has ended. */
  async #serve(signal: AbortSignal): Promise<Error> {
    const settings = await brokerSettingsOf(this.spec, this.#context);
    signal.throwIfAborted();
    const session: BrokerSession = new BrokerSession({
      ...settings,
      memos: this.#memoFile.memos,
      floodGuard: this.#floodGuard,
      listener: {
        thingChanged: (thing, what) => this.#listener.thingChanged(this, thing, what),
        changed: () => this.#reports.changed(true),
      },
      settled: () => {
        this.session = session;
        this.#lastThings = [];
        this.#changed();
      },
    });
    const close = (): void => session.close(new Error('it has been closed'));
    signal.addEventListener('abort', close);
    return session.ended.finally(() => signal.removeEventListener('abort', close));
  }

  #lose(failure: string | undefined): void {
    if (!this.session && failure === this.failure) return;
    this.#lastThings = this.things;
    this.session = undefined;
    this.failure = failure;
    this.#changed();
  }

  #changed(): void {
    this.#reports.changed(true);
    this.#listener.brokerChanged(this);
  }
}
