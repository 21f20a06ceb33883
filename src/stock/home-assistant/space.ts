import { isTopicName, matchesFilter } from '../../protocol/topic-filter.ts';
import { NotSent, Unsupported, messageOf } from '../errors.ts';
import type { InterpreterContext } from '../interpreter.ts';
import { STOCK_LIMITS, requireWithin } from '../limits.ts';
import type { StockMessage } from '../message.ts';
import { Unclaimed } from '../unclaimed.ts';
import { configKeyOf, STATUS_TOPIC } from './address.ts';
import type { PresenceSpec } from './availability.ts';
import type { Command } from './config/facet.ts';
import { DISCOVERY_LIMITS } from './config/limits.ts';
import { Payload } from './config/payload.ts';
import { Presence, type PresenceUser } from './presence.ts';
import { type Reader, Router } from './router.ts';
import { StepLimiter } from './step-limiter.ts';
import { isAllowedRequest } from './zigbee2mqtt.ts';

/** What trying a filter on a topic counts as. */
const MATCH_STEPS = 10;

/** The topics that entities read and write, and the order of what has happened on them. */
export class Space {
  readonly context: InterpreterContext;
  readonly steps = new StepLimiter();
  /** Counts messages and connections. */
  now = 0;
  /** When a client last connected. On a shared broker none is ever seen. */
  joinedAt = 0;
  /** The greatest `order` of its presences. */
  lastPresence = 0;
  /** They settle once for each message. EMS-ESP gives each of hundreds of entities a presence on one topic. */
  readonly unsettled = new Set<PresenceUser>();
  readonly #router = new Router();
  readonly #presences = new Map<string, Presence>();
  /** A broker sends its stored copy once, and the next config may name the same topic. */
  #copies: Unclaimed | undefined;
  /** The latest topics that nothing has read, oldest first. The host keeps their messages, and finds none by a filter. */
  #unread: Set<string> | undefined;
  /** Our own commands on topics that we read, which a shared broker sends back. */
  #echoes: Map<string, string[]> | undefined;

  constructor(context: InterpreterContext) {
    this.context = context;
  }

  /** Returns whether anything reads its topic. */
  receive(message: StockMessage): boolean {
    const readers = this.#router.readersOf(message.topic);
    if (readers.length === 0) {
      this.#noteUnread(message.topic);
      return false;
    }
    const payload = new Payload(message, message.isRetained ? 0 : ++this.now);
    if (message.isRetained) (this.#copies ??= new Unclaimed()).put(message);
    else if (this.#isEcho(payload)) return true;
    else this.#copies?.delete(message.topic);
    const count = Math.min(readers.length, DISCOVERY_LIMITS.readersOfMessage);
    for (let at = 0; at < count; at++) readers[at]?.read(payload);
    this.#settle();
    requireWithin(readers.length, DISCOVERY_LIMITS.readersOfMessage, 'entities on one topic');
    return true;
  }

  add(reader: Reader): void {
    this.#router.add(reader);
    this.context.listen(reader.topic);
  }

  delete(reader: Reader): void {
    this.#router.delete(reader);
  }

  /** Has the reader, if there is one, for as long as the work takes. */
  async reading(reader: Reader | undefined, work: () => Promise<void>): Promise<void> {
    if (reader) this.add(reader);
    try {
      await work();
    } finally {
      if (reader) this.delete(reader);
    }
  }

  /** Has new readers read what came before them. */
  catchUp(readers: readonly Reader[]): void {
    const payloads = new Map<string, Payload | undefined>();
    for (const reader of readers) {
      if (!payloads.has(reader.topic)) payloads.set(reader.topic, this.#earlier(reader.topic));
      const payload = payloads.get(reader.topic);
      if (payload) reader.read(payload);
    }
    this.#settle();
  }

  acquire(spec: PresenceSpec, user: PresenceUser): Presence {
    let presence = this.#presences.get(spec.key);
    if (!presence) {
      presence = new Presence(this, spec);
      this.#presences.set(spec.key, presence);
      this.add(presence);
      this.catchUp([presence]);
    }
    presence.users.set(user, (presence.users.get(user) ?? 0) + 1);
    return presence;
  }

  release(presence: Presence, user: PresenceUser): void {
    const count = (presence.users.get(user) ?? 0) - 1;
    if (count > 0) presence.users.set(user, count);
    else presence.users.delete(user);
    if (presence.users.size > 0) return;
    this.#presences.delete(presence.spec.key);
    this.delete(presence);
  }

  /** A config chooses its commands' topics and payloads, so they are checked. Throws `Unsupported`. */
  prepare(build: () => Command): Command {
    let command: Command;
    try {
      command = build();
    } catch (error) {
      throw error instanceof NotSent
        ? error
        : new Unsupported(`its command template failed: ${messageOf(error)}`);
    }
    const { topic } = command;
    if (topic === STATUS_TOPIC || topic.startsWith('$') || configKeyOf(topic) || !isAllowedRequest(command))
      throw new Unsupported('its config asks for a command that is not allowed');
    return command;
  }

  /** Rejects with `NotSent`. */
  async send({ topic, payload }: Command, signal: AbortSignal): Promise<void> {
    if (!this.context.isShared || this.#router.readersOf(topic).length === 0)
      return this.context.send(topic, payload, signal);
    const echoes = (this.#echoes ??= new Map());
    echoes.set(topic, [...(echoes.get(topic) ?? []).slice(-7), payload]);
    return this.context.send(topic, payload, signal);
  }

  #settle(): void {
    if (this.unsettled.size === 0) return;
    for (const user of this.unsettled) user.settle();
    this.unsettled.clear();
  }

  #noteUnread(topic: string): void {
    if (topic.length > DISCOVERY_LIMITS.topicLength) return;
    const unread = (this.#unread ??= new Set());
    unread.delete(topic);
    unread.add(topic);
    if (unread.size > STOCK_LIMITS.unclaimed.topics) unread.delete(unread.values().next().value as string);
  }

  #earlier(filter: string): Payload | undefined {
    const topic = isTopicName(filter) ? filter : this.#lastUnread(filter);
    const message =
      topic === undefined ? undefined : (this.#copies?.get(topic) ?? this.context.lastOn(topic));
    return message && new Payload(message, 0);
  }

  #lastUnread(filter: string): string | undefined {
    if (!this.#unread || !this.steps.allows(0)) return undefined;
    this.steps.spend(this.#unread.size * MATCH_STEPS);
    return [...this.#unread].findLast((topic) => matchesFilter(filter, topic));
  }

  #isEcho({ message: { topic }, text }: Payload): boolean {
    const sent = this.#echoes?.get(topic);
    const at = sent?.indexOf(text) ?? -1;
    if (!sent || at < 0) return false;
    sent.splice(0, at + 1);
    if (sent.length === 0) this.#echoes?.delete(topic);
    return true;
  }
}
