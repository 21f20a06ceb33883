// A host and its devices on a broker in memory, for the tests of a dialect.
import { matchesFilter } from '../../../src/protocol/topic-filter.ts';
import type { Target } from '../../../src/stock/commands.ts';
import { StockHost } from '../../../src/stock/host.ts';
import type { Checkpoint, StockDialect } from '../../../src/stock/interpreter.ts';
import { Memos } from '../../../src/stock/memo.ts';
import type { StockMessage } from '../../../src/stock/message.ts';

export const NEVER = new AbortController().signal;

const bytesOf = (payload: unknown) =>
  payload instanceof Uint8Array
    ? Buffer.from(payload)
    : Buffer.from(typeof payload === 'string' ? payload : JSON.stringify(payload));

export class Site {
  host!: StockHost;
  readonly memos = new Memos([], () => this.memoWrites++);
  memoWrites = 0;
  /** What the host has published. */
  readonly sent: { topic: string; payload: Buffer; text: string; retain: boolean }[] = [];
  /** What the host listens to. On a shared broker it gets nothing else. */
  readonly listened = new Set<string>();
  allowSleep: (() => void) | undefined;
  #subscriptions: { filter: string; deliver?: (topic: string, payload: Buffer) => void }[] = [];
  readonly #dialects: StockDialect[];
  readonly #isShared: boolean;

  constructor(dialects: StockDialect[], { isShared = false } = {}) {
    this.#dialects = dialects;
    this.#isShared = isShared;
    this.newSession();
  }

  /** As after a reconnect, or on another replica: only the memos are left. */
  newSession() {
    this.host?.close('the session has ended');
    this.#subscriptions = [];
    this.host = new StockHost({
      dialects: this.#dialects,
      memos: this.memos,
      listener: { thingChanged() {}, changed() {}, requestSleep: (allow) => (this.allowSleep = allow) },
      link: {
        isShared: this.#isShared,
        progress: 0,
        listen: (filter) => this.listened.add(filter),
        reaches: (topic) => this.#isShared || this.#subscribersOf(topic).length > 0,
        retained: () => undefined,
        publish: (topic, payload, retain) => {
          this.sent.push({ topic, payload, text: String(payload), retain });
          for (const { deliver } of this.#subscribersOf(topic))
            queueMicrotask(() => deliver?.(topic, payload));
          if (this.#isShared) queueMicrotask(() => this.publish(topic, payload));
        },
      },
    });
    this.host.start();
  }

  /** A device connects. */
  join(will?: { topic: string; payload: unknown }) {
    if (!this.#isShared) this.host.joined(will && { topic: will.topic, payload: bytesOf(will.payload) });
  }

  /** A device publishes. What is neither text nor bytes is sent as JSON. */
  publish(topic: string, payload: unknown, flags: Pick<StockMessage, 'isRetained' | 'isWill'> = {}) {
    if (this.#isShared && ![...this.listened].some((filter) => matchesFilter(filter, topic))) return false;
    return this.host.receive({ topic, payload: bytesOf(payload), ...flags });
  }

  /** A device subscribes. */
  subscribe(filter: string, deliver?: (topic: string, payload: Buffer) => void) {
    this.#subscriptions.push({ filter, deliver });
    if (!this.#isShared) this.host.subscribed(filter);
  }

  /** By the last part of its Peripheral's name; with none, the first. */
  target(name?: string): Target {
    const things = this.host.things.discovered();
    const thing = name === undefined ? this.host.things.values()[0] : things.get(name);
    if (!thing) throw new Error(`There is no thing ${name ?? ''}, only: ${[...things.keys()].join(', ')}`);
    return { host: this.host, thing };
  }

  /** What has been reported, by the properties' names. An unknown value is null. */
  values(name?: string) {
    const properties = [...this.target(name).thing.properties.values()];
    return Object.fromEntries(
      properties.flatMap((each) => (each.reading ? [[each.name, each.reading.text ?? null]] : [])),
    );
  }

  /** A job that keeps its log and its last checkpoint. */
  job(signal = NEVER) {
    const job = {
      signal,
      lines: [] as string[],
      saved: undefined as Checkpoint | undefined,
      print: (line: string) => void job.lines.push(line),
      checkpoint: async (state: Checkpoint) => void (job.saved = JSON.parse(JSON.stringify(state))),
    };
    return job;
  }

  #subscribersOf(topic: string) {
    return this.#subscriptions.filter(({ filter }) => matchesFilter(filter, topic));
  }
}
