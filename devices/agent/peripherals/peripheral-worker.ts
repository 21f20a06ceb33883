import { isDeepStrictEqual } from 'node:util';
import { wire } from '../../../src/protocol/envelope.ts';
import { numberIn, type Reading } from '../../../src/protocol/readings.ts';
import { ChangeReports } from './change-reports.ts';
import { DriverSession } from './driver-session.ts';
import { BadRequest, type Connection, type Params } from './driver.ts';

const { State } = wire.PeripheralStatusMsg;
const TYPES = ['untyped', 'counter', 'gauge'] as const;
const RETRY_MS = { first: 500, longest: 10_000 };

type Spec = wire.PeripheralEnsureCmd;

export interface WorkerContext {
  open(spec: Spec): Promise<Connection>;
  report(status: wire.PeripheralStatusMsg.$Properties): void;
  /** Passes a reading to the reporter of that name. Rejects with a BadRequest that says what is wrong with the metric. */
  publish(reporter: string, params: Params, text: string): Promise<void>;
}

/** Whether the spec wants this value of the property, written in this way. */
function asksTheSame({ properties }: Spec, { name, desired, params }: Spec['properties'][number]): boolean {
  return properties.some(
    (each) => each.name === name && each.desired === desired && isDeepStrictEqual(each.params, params),
  );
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
  #session: DriverSession | undefined;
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
      type: TYPES[valueType] ?? TYPES[0],
      value: this.#metrics.get(name) ?? '',
    }));
    return this.isConnected
      ? [...[...this.#values].map(([name, value]) => ({ peripheral, name, value })), ...ofMetrics]
      : [];
  }

  /** For a reply, after which only changes are sent. */
  wholeStatus(): wire.PeripheralStatusMsg.$Properties {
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
    this.#session?.close();
    this.#wake();
  }

  #connected(): DriverSession {
    if (this.#session && (!this.#session.isBroken || this.#isClosed)) return this.#session;
    this.#written.clear();
    return (this.#session = new DriverSession(
      () => this.#context.open(this.spec),
      this.spec.timeoutMs || 5000,
    ));
  }

  #status(): wire.PeripheralStatusMsg.$Properties {
    const { name, revision } = this.spec;
    return { name, revision, ...this.#state, properties: Object.fromEntries(this.#values) };
  }

  async #run(): Promise<void> {
    for (let failures = 0; !this.#isClosed;) {
      const [spec, startedAt, writes] = [this.spec, performance.now(), this.#written.size];
      this.#isDue = false;
      const problem = await this.#sample(spec).catch((error: Error) => error.message || error.name);
      // What became of an earlier spec says nothing about this one.
      if (spec !== this.spec || this.#isClosed) continue;
      this.#state = {
        state: problem ? State.ERRORED : State.CONNECTED,
        message: problem?.slice(0, 512) ?? '',
      };
      const news = this.#reports.next(this.#status(), spec, this.#written.size !== writes);
      if (news) this.#context.report(news);
      failures = problem ? failures + 1 : 0;
      const retryMs = Math.min(RETRY_MS.first * 2 ** (failures - 1), RETRY_MS.longest);
      const sampleMs = Math.max(spec.sampleMs || 1000, 10);
      await this.#rest(
        this.#session?.isBroken
          ? retryMs
          : Math.max(problem ? RETRY_MS.first : 1, startedAt + sampleMs - performance.now()),
      );
    }
  }

  async #rest(delayMs: number): Promise<void> {
    let timer: NodeJS.Timeout | undefined;
    if (!this.#isDue)
      await new Promise<void>((resolve) => (timer = setTimeout((this.#wake = resolve), delayMs).unref()));
    clearTimeout(timer);
  }

  /** Resolves to the first thing that was wrong with a value, if any; the others are still read. Rejects if the connection breaks. */
  async #sample({ name: peripheral, properties, metrics }: Spec): Promise<string | undefined> {
    const session = this.#connected();
    let problem: string | undefined;
    const attempt = (name: string, work: () => Promise<unknown>): Promise<unknown> =>
      work().catch((error: Error) =>
        error instanceof BadRequest ? (problem ??= `${name}: ${error.message}`) : Promise.reject(error),
      );
    const read = (params: Params): Promise<string> => session.use((connection) => connection.read(params));
    await session.use((connection) => connection.check());
    for (const property of properties) {
      const { name, params, desired } = property;
      if (desired == null || this.#written.has(name)) continue;
      await attempt(name, () =>
        session
          .use((connection) => connection.write(params, desired))
          .then(() => asksTheSame(this.spec, property) && this.#written.add(name)),
      );
    }
    for (const { name, params } of properties)
      await attempt(name, async () => this.#values.set(name, await read(params)));
    for (const { name, peripheralParams, reporterName, reporterParams } of metrics) {
      await attempt(name, async () => {
        const isProperty = Object.keys(peripheralParams).length === 0 && this.#values.has(name);
        const text = isProperty ? (this.#values.get(name) ?? '') : await read(peripheralParams);
        const value = numberIn(text);
        if (value === undefined) throw new BadRequest(`${JSON.stringify(text.slice(0, 40))} is not a number`);
        this.#metrics.set(name, text);
        const reading = JSON.stringify({ peripheral, metric: name, value, time: new Date().toISOString() });
        if (reporterName) await this.#context.publish(reporterName, reporterParams, reading);
      });
    }
    return problem;
  }
}
