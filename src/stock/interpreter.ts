// The contract of a stock dialect. An interpreter knows no socket and no cluster, so the same one serves a login's
// topic space in the gateway and a site's broker on the agent.
import type { StockDialectName } from '../resources/stock-dialects.ts';
import type { StockMessage } from './message.ts';
import type { ThingDescription, Value } from './thing.ts';

export interface StockDialect {
  readonly name: StockDialectName;
  /** What to subscribe to on a site's broker in order to find its devices. */
  readonly filters: readonly string[];
  /** Whether a topic, be it of a message or a will, shows this dialect. Asked of every message until it does. */
  recognises(message: StockMessage, isShared: boolean): boolean;
  /** The same for a device's subscription, with the latest will. Only the gateway sees those. */
  recognisesFilter?(filter: string, will: StockMessage | undefined): boolean;
  /** Describes the things that `context.memo` knows of, and may send nothing that acts. */
  create(context: InterpreterContext): Interpreter;
}

/**
 * Understands all the devices of one dialect in one topic space. In the gateway it lives for one session, and a device
 * may reconnect within it. Things and properties are given by the device's own ids.
 *
 * A method with a signal has no deadline of its own, and ends when that aborts. It rejects with an error of errors.ts:
 * `NotSent` only if nothing that acts has left, `Refused` for the device's own failure, `Unconfirmed` otherwise.
 */
export interface Interpreter {
  /**
   * Every message of the space, in order. Returns whether it was this dialect's. What it throws costs only that
   * message, and is shown as a problem with its topic.
   */
  receive(message: StockMessage): boolean;
  /** A client has connected, with this will. Only the gateway sees that. */
  joined?(will: StockMessage | undefined): void;
  /** Only the gateway sees subscriptions. `will` is the latest, which may be older than the interpreter. */
  subscribed?(filter: string, will: StockMessage | undefined): void;

  /**
   * Sends a value that fits the property's description, and resolves after the reply if the dialect has one. The caller
   * then waits for the value to be reported, so ask for it if the device would not tell.
   */
  write(thing: string, property: string, value: NonNullable<Value>, signal: AbortSignal): Promise<void>;
  /** Runs one of the thing's operations at most once. Resolves to the device's reply, or to undefined if it gives none. */
  operate?(thing: string, operation: string, data: string, signal: AbortSignal): Promise<string | undefined>;
  /** Asks for all of the thing's values, and resolves once they have been reported. */
  refresh?(thing: string, signal: AbortSignal): Promise<void>;
  /** A command in the dialect's own words, which begins with a capital. Resolves to the reply. */
  passThrough?(thing: string, words: string[], signal: AbortSignal): Promise<string>;

  /** Removes the thing and its memo, until the device describes it again. */
  forget?(thing: string): void;

  /** Resolves once a new boot is proved. Rejects with `Unsupported` for a thing that has no way. */
  restart?(thing: string, job: Job): Promise<void>;
  /** Resolves once the new version is proved, or at once if the device says that it has it. */
  update?(thing: string, target: UpdateTarget, job: Job): Promise<void>;
  /**
   * Goes on with a restart or an update whose session has ended, from its last checkpoint. It is called before any
   * message is received, but perhaps not in the first session after the command. It never sends that command again.
   */
  resume?(thing: string, checkpoint: Checkpoint, job: Job): Promise<void>;
}

export interface UpdateTarget {
  url?: string;
  /** What the device must report afterwards. Without it, any other version than before will do. */
  version?: string;
}

/** JSON of at most 1 KiB. It is stored, so later releases must be able to read it. */
export type Checkpoint = Record<string, string | number | boolean | undefined>;

/** What outlasts a connection. */
export interface Job {
  /** Aborts at the job's deadline, when it is stopped, and when the session ends. */
  readonly signal: AbortSignal;
  /** A line of its log. */
  print(line: string): void;
  /** Stores what `resume` needs. Await the first before sending anything that acts: it rejects with `NotSent`. */
  checkpoint(state: Checkpoint): Promise<void>;
}

/**
 * What must survive a reconnect and a move between replicas. In the gateway each change costs a write to the API
 * server, so it is for descriptions and never for values. It is a stored format.
 */
export interface Memo {
  get(key: string): string | undefined;
  /** Throws a LimitError if there is no room. Setting the same text again is free. */
  set(key: string, text: string): void;
  delete(key: string): void;
  entries(): Iterable<[key: string, text: string]>;
}

/** Text that is given to it may be the device's own, unchecked and of any length. */
export interface InterpreterContext {
  readonly memo: Memo;
  /** It is a site's broker, which may have another host, such as Home Assistant. Nothing may disturb that one. */
  readonly isShared: boolean;
  /** Aborts when the interpreter is no longer used. Its timers end with this. */
  readonly closed: AbortSignal;

  /** Creates the thing or replaces its description. Values of properties that remain are kept. Throws a LimitError. */
  describe(thing: string, description: ThingDescription): void;
  remove(thing: string): void;
  /**
   * Ignored for a property that is not described. A value from a retained copy proves no write, so give `from` if the
   * value is not from the message that is being received.
   */
  report(thing: string, property: string, value: Value, from?: StockMessage): void;
  /** A thing is available until this says otherwise. `why` completes a status, as in "its bridge says that it is offline". */
  setAvailable(thing: string, isAvailable: boolean, why?: string): void;
  /** The device has announced a new connection. A site's broker need not send the will of the one that it replaces. */
  reconnected(thing: string): void;
  /** Shows what is wrong with `subject`, such as an entity or a topic, until it is called without a problem. */
  setProblem(thing: string | undefined, subject: string, problem?: string): void;

  /** From now on these messages are received. In the gateway all are. Safe to repeat. */
  listen(filter: string): void;
  /** The latest message on a topic that no dialect has taken, or that is retained. Only so many are kept. */
  lastOn(topic: string): StockMessage | undefined;
  /** Publishes once, as soon as a device subscribes to the topic. Rejects with `NotSent`. */
  send(topic: string, payload: string | Uint8Array, signal: AbortSignal): Promise<void>;
  /** Publishes what does no harm to whoever listens now, and if retained to whoever subscribes later. */
  announce(topic: string, payload: string | Uint8Array, options?: { retain?: boolean }): void;
  /**
   * Resolves to the first result of `check` that is neither undefined nor false. It is called at once, and after each
   * message and each connection. Rejects with what it throws, or on abort with `Unconfirmed`: "`what` did not come".
   */
  until<T>(what: string, check: () => T | undefined | false, signal: AbortSignal): Promise<T>;
  /** For the interpreter's own requests. It aborts after so long with no bytes moving, or with `closed` or `signal`. */
  afterSilence(ms: number, signal?: AbortSignal): AbortSignal;
  /** The device stays awake for requests until `allow` tells it that there are none. Only the gateway calls that. */
  requestSleep(allow: () => void): void;
}
