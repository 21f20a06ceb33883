import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { wire } from '../../../src/protocol/envelope.ts';
import {
  isAlike,
  MAX_MESSAGE_LENGTH,
  numberIn,
  valueProblem,
  type Reading,
} from '../../../src/protocol/readings.ts';
import { abridged } from '../../../src/protocol/text.ts';
import { ChangeReports } from './change-reports.ts';
import { DriverSession } from './driver-session.ts';
import { BadRequest, NoAnswer, type Connection, type Params, type Read } from './driver-kit/driver.ts';
import { quoted } from './driver-kit/params.ts';
import { METRIC_TYPES, metricText } from './metric-text.ts';
import type { ReportQueue } from './report-queue.ts';

const { State } = wire.PeripheralStatusMsg;
const RETRY_MS = { first: 500, max: 10_000 };
/** About a minute of silence, after which the port is opened again: that revives some adapters and boards. */
const SILENCES_BEFORE_REOPENING = 8;
const REST_OF_BANNER_MS = 250;

type Spec = wire.PeripheralEnsureCmd;
/** Runs the work for one value, and gets over a BadRequest. */
type Attempt = (name: string, work: () => Promise<unknown>) => Promise<unknown>;

export interface WorkerContext {
  open(spec: Spec): Promise<Connection>;
  /** Returns false if the link cannot take it now. */
  report(status: wire.PeripheralStatusMsg.$Properties): boolean;
  reportQueue: ReportQueue;
  /** Passes a reading to the reporter of that name. Rejects with a BadRequest that says what is wrong with the metric. */
  publish(reporter: string, params: Params, text: string): Promise<void>;
}

/** Whether the spec wants this value of the property, written in this way. */
function asksTheSame({ properties }: Spec, { name, desired, params }: Spec['properties'][number]): boolean {
  return properties.some(
    (each) => each.name === name && each.desired === desired && isDeepStrictEqual(each.params, params),
  );
}

/** Reads the values of one sample. Each is a call of its own, so an operation need not wait for the rest. */
function readerFor(session: DriverSession, { properties, metrics }: Spec): Read {
  const sample = [...properties.map((each) => each.params), ...metrics.map((each) => each.peripheralParams)];
  let read: Read | undefined;
  return async (params) => {
    const value = await session.use((connection) => {
      read ??= connection.readerFor?.(sample);
      return read ? read(params) : connection.read(params);
    });
    const problem = valueProblem(value);
    if (problem) throw new BadRequest(problem);
    return value;
  };
}

/** Looks after one peripheral, with or without a link: connects it, writes what is desired, samples it, and tries again. */
export class PeripheralWorker {
  spec: Spec;
  readonly #context: WorkerContext;
  readonly #reports = new ChangeReports();
  readonly #values = new Map<string, string>();
  readonly #metrics = new Map<string, string>();
  /** The properties whose desired values this connection has been given. */
  readonly #written = new Set<string>();
  #writes = 0;
  /** Whether the peripheral has come through a rehearsal since it was opened or last silent. */
  #hasListened = false;
  #session: DriverSession | undefined;
  /** As of the last whole sample. */
  #sampled: wire.PeripheralStatusMsg.$Properties = {};
  readonly #offer = (): boolean =>
    this.#reports.offer(this.#sampled, this.spec, (news) => this.#context.report(news));
  #state = { state: State.CREATED, message: '' };
  #wake = (): void => {};
  #isDue = false;
  #isClosed = false;

  constructor(spec: Spec, context: WorkerContext) {
    this.spec = spec;
    this.#context = context;
    void this.#run();
  }

  get isConnected(): boolean {
    return this.#state.state === State.CONNECTED;
  }

  get deviceFile(): string | undefined {
    return this.#session?.deviceFile;
  }

  get readings(): Reading[] {
    const { name: peripheral, metrics } = this.spec;
    const ofMetrics = metrics.map(({ name, valueType }) => ({
      peripheral,
      name,
      type: METRIC_TYPES[valueType] ?? METRIC_TYPES[0],
      value: this.#metrics.get(name) ?? '',
    }));
    return this.isConnected
      ? [...[...this.#values].map(([name, value]) => ({ peripheral, name, value })), ...ofMetrics]
      : [];
  }

  /** For a reply, after which only changes are sent. */
  wholeStatus(): wire.PeripheralStatusMsg.$Properties {
    this.#context.reportQueue.delete(this.#offer);
    return this.#reports.sentWhole(this.#status());
  }

  update(spec: Spec): void {
    const wayIn = ({ kind, connector, timeoutMs }: Spec): unknown => [kind, connector, timeoutMs];
    if (!isDeepStrictEqual(wayIn(spec), wayIn(this.spec))) {
      this.#session?.close();
      this.#state = { state: State.CREATED, message: '' };
    }
    for (const name of this.#values.keys())
      if (!spec.properties.some((each) => each.name === name)) this.#values.delete(name);
    for (const property of this.spec.properties)
      if (!asksTheSame(spec, property)) this.#written.delete(property.name);
    this.spec = spec;
    this.sampleNow();
  }

  sampleNow(): void {
    this.#isDue = true;
    this.#wake();
  }

  /** Between two samples. It does not wait for the next attempt to connect. */
  use<T>(work: (connection: Connection) => Promise<T>): Promise<T> {
    return this.#connected().use(work);
  }

  close(): void {
    this.#isClosed = true;
    this.#context.reportQueue.delete(this.#offer);
    this.#session?.close();
    this.#wake();
  }

  #connected(): DriverSession {
    if (this.#session && (!this.#session.isBroken || this.#isClosed)) return this.#session;
    this.#startOver();
    return (this.#session = new DriverSession(
      () => this.#context.open(this.spec),
      this.spec.timeoutMs || 5000,
    ));
  }

  /** The peripheral may have been reset. */
  #startOver(): void {
    this.#written.clear();
    this.#hasListened = false;
  }

  #status(): wire.PeripheralStatusMsg.$Properties {
    const { name, revision } = this.spec;
    return { name, revision, ...this.#state, properties: Object.fromEntries(this.#values) };
  }

  async #run(): Promise<void> {
    for (let failures = 0; !this.#isClosed;) {
      const spec = this.spec;
      const startedAt = performance.now();
      const writes = this.#writes;
      let isSilent = false;
      this.#isDue = false;
      const problem = await this.#sample(spec).catch((error: Error) => {
        isSilent = error instanceof NoAnswer;
        return error.message || error.name;
      });
      if (isSilent) this.#startOver();
      // What became of an earlier spec says nothing about this one.
      if (spec !== this.spec || this.#isClosed) continue;
      this.#report(problem, this.#writes !== writes);
      failures = problem ? failures + 1 : 0;
      if (isSilent && failures % SILENCES_BEFORE_REOPENING === 0) this.#session?.close();
      const retryMs = Math.min(RETRY_MS.first * 2 ** (failures - 1), RETRY_MS.max);
      const sampleMs = Math.max(spec.sampleMs || 1000, 10);
      await this.#rest(
        isSilent || this.#session?.isBroken
          ? retryMs
          : Math.max(problem ? RETRY_MS.first : 1, startedAt + sampleMs - performance.now()),
      );
    }
  }

  #report(problem: string | undefined, wasWritten: boolean): void {
    this.#state = {
      state: problem ? State.ERRORED : State.CONNECTED,
      message: abridged(problem ?? '', MAX_MESSAGE_LENGTH),
    };
    this.#sampled = this.#status();
    if (wasWritten) this.#reports.written();
    this.#context.reportQueue.add(this.#offer);
  }

  async #rest(delayMs: number): Promise<void> {
    let timer: NodeJS.Timeout | undefined;
    if (!this.#isDue)
      await new Promise<void>((resolve) => (timer = setTimeout((this.#wake = resolve), delayMs).unref()));
    clearTimeout(timer);
  }

  /** Resolves to the first thing that was wrong with a value, if any; the others are still read. Rejects if the peripheral fails. */
  async #sample(spec: Spec): Promise<string | undefined> {
    const { name: peripheral, properties, metrics } = spec;
    const session = this.#connected();
    await session.use((connection) => connection.check());
    if (session.mayStartDeaf && !this.#hasListened) await this.#rehearse(session, spec);
    let problem: string | undefined;
    const attempt: Attempt = (name, work) =>
      work().catch((error: Error) =>
        error instanceof BadRequest ? (problem ??= `${name}: ${error.message}`) : Promise.reject(error),
      );
    await this.#writeDesired(session, spec, attempt);
    const read = readerFor(session, spec);
    for (const { name, params } of properties)
      await attempt(name, async () => this.#values.set(name, await read(params)));
    for (const { name, peripheralParams, reporterName, reporterParams } of metrics) {
      await attempt(name, async () => {
        const isProperty = Object.keys(peripheralParams).length === 0 && this.#values.has(name);
        const text = isProperty ? (this.#values.get(name) ?? '') : await read(peripheralParams);
        const value = numberIn(text);
        if (value === undefined) throw new BadRequest(`${quoted(text)} is not a number`);
        this.#metrics.set(name, text);
        const reading = metricText(peripheral, name, value);
        if (reporterName) await this.#context.publish(reporterName, reporterParams, reading);
      });
    }
    return problem;
  }

  async #writeDesired(session: DriverSession, { properties }: Spec, attempt: Attempt): Promise<void> {
    for (const property of properties) {
      const { name, params, desired } = property;
      if (desired == null || this.#written.has(name)) continue;
      await attempt(name, async () => {
        await session.use((connection) => connection.write(params, desired));
        if (asksTheSame(this.spec, property)) this.#written.add(name);
        this.#writes += 1;
      });
    }
  }

  /** A sample whose values may be a boot banner, and are not kept. A desired value that it does not find is written again. */
  async #rehearse(session: DriverSession, spec: Spec): Promise<void> {
    let hasAnswered = false;
    // One property that it never answers for must not hide the others.
    const isBearable = (error: unknown): boolean =>
      error instanceof BadRequest || (error instanceof NoAnswer && hasAnswered);
    const attempt: Attempt = (_, work) =>
      work().catch((error: unknown) => isBearable(error) || Promise.reject(error));
    await this.#writeDesired(session, spec, attempt);
    const read = readerFor(session, spec);
    for (const { name, params, desired, deadBand } of spec.properties) {
      let value: string | undefined;
      await attempt(name, async () => (value = await read(params)));
      hasAnswered ||= value !== undefined;
      if (!isAlike(value, desired ?? undefined, deadBand)) this.#written.delete(name);
    }
    await sleep(REST_OF_BANNER_MS, undefined, { ref: false });
    this.#hasListened = session === this.#session;
  }
}
