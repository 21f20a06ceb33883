import { setMaxListeners } from 'node:events';
import { messageOf } from './errors.ts';
import type { StockDialectName } from '../resources/stock-dialects.ts';
import { HostContext } from './host-context.ts';
import type { Interpreter, StockDialect } from './interpreter.ts';
import type { KnownThing } from './known-thing.ts';
import type { HostLink } from './link.ts';
import type { Memos } from './memo.ts';
import type { StockMessage } from './message.ts';
import { Problems } from './problems.ts';
import { Things } from './things.ts';
import { Unclaimed } from './unclaimed.ts';
import { afterSilence, Waits } from './waits.ts';

/** `state` is its availability, its problems, or a property's first value. */
export type ThingChange = 'description' | 'value' | 'state' | 'removed';

/** Called as things happen, so it should only take a note. It must not throw. */
export interface HostListener {
  thingChanged(thing: KnownThing, what: ThingChange): void;
  /** The host's own problems, or the dialects in use. */
  changed(): void;
  /** A dialect has read a message that came before its description. */
  claimed?(topic: string): void;
  requestSleep?(allow: () => void): void;
}

export interface HostOptions {
  link: HostLink;
  /** Those that it may recognise. */
  dialects: readonly StockDialect[];
  memos: Memos;
  listener: HostListener;
}

/** Plays the host for all the stock devices in one topic space, and knows their things. */
export class StockHost {
  readonly link: HostLink;
  readonly memos: Memos;
  readonly listener: HostListener;
  readonly things = new Things();
  /** Those that concern no one thing. */
  readonly problems = new Problems();
  readonly unclaimed = new Unclaimed();
  readonly waits = new Waits();
  /** Of the dialects that are in use. */
  readonly interpreters = new Map<StockDialectName, Interpreter>();
  /** How many messages it has received. */
  count = 0;
  /** The one that is being interpreted. */
  current: StockMessage | undefined;
  readonly #dialects: readonly StockDialect[];
  readonly #closing = new AbortController();
  #will: StockMessage | undefined;

  constructor({ link, dialects, memos, listener }: HostOptions) {
    this.link = link;
    this.memos = memos;
    this.listener = listener;
    this.#dialects = dialects;
    setMaxListeners(0, this.closed);
  }

  get closed(): AbortSignal {
    return this.#closing.signal;
  }

  /** Describes what the memos know, and looks for more. */
  start(): void {
    const remembered = new Set([...this.memos.entries.keys()].map((key) => key.split('/', 1)[0]));
    for (const dialect of this.#dialects) {
      for (const filter of dialect.filters) this.link.listen(filter);
      if (remembered.has(dialect.name)) this.use(dialect);
    }
  }

  /** Without waiting to recognise it. Safe to repeat. */
  use(dialect: StockDialect): Interpreter {
    const known = this.interpreters.get(dialect.name);
    if (known) return known;
    const interpreter = dialect.create(new HostContext(this, dialect.name));
    this.interpreters.set(dialect.name, interpreter);
    this.listener.changed();
    return interpreter;
  }

  /** Returns whether a dialect took it. Never throws. */
  receive(message: StockMessage): boolean {
    this.count++;
    this.current = message;
    this.#recognise((dialect) => dialect.recognises(message, this.link.isShared));
    let isClaimed = false;
    this.#tell(message.topic, (interpreter) => (isClaimed = interpreter.receive(message) || isClaimed));
    this.current = undefined;
    if (isClaimed) this.unclaimed.delete(message.topic);
    else this.unclaimed.put(message);
    this.poke();
    return isClaimed;
  }

  joined(will: StockMessage | undefined): void {
    this.#will = will ?? this.#will;
    if (will) this.#recognise((dialect) => dialect.recognises(will, this.link.isShared));
    this.#tell('its will', (interpreter) => interpreter.joined?.(will));
    this.poke();
  }

  subscribed(filter: string): void {
    this.#recognise((dialect) => dialect.recognisesFilter?.(filter, this.#will));
    this.#tell(filter, (interpreter) => interpreter.subscribed?.(filter, this.#will));
    this.poke();
  }

  /** Has all that waits look again. */
  poke(): void {
    this.waits.poke();
  }

  /** It also aborts with `signal`, and when the host closes. */
  afterSilence(ms: number, signal?: AbortSignal): AbortSignal {
    return afterSilence(this.link, ms, signal ? [signal, this.closed] : [this.closed]);
  }

  setProblem(subject: string, problem: string | undefined): void {
    if (this.problems.set(subject, problem)) this.listener.changed();
  }

  /** `why` completes "the reply did not come:". Safe to repeat. */
  close(why: string): void {
    this.#closing.abort(new Error(why));
  }

  #recognise(shows: (dialect: StockDialect) => boolean | undefined): void {
    for (const dialect of this.#dialects) {
      try {
        if (!this.interpreters.has(dialect.name) && shows(dialect)) this.use(dialect);
      } catch (error) {
        this.setProblem(dialect.name, messageOf(error));
      }
    }
  }

  #tell(subject: string, tell: (interpreter: Interpreter) => unknown): void {
    let problem: string | undefined;
    for (const interpreter of this.interpreters.values()) {
      try {
        tell(interpreter);
      } catch (error) {
        problem = messageOf(error);
      }
    }
    // In quotes, to keep it apart from a problem that an interpreter has set for that topic.
    if (problem !== undefined) this.setProblem(`"${subject}"`, problem);
    else if (!this.problems.isEmpty) this.setProblem(`"${subject}"`, undefined);
  }
}
