import type { Cause } from '../../formats/cause.ts';
import type { InboundPublish, Publication, Subscription } from '../aedes/contract.ts';
import type { AuthHooks } from '../auth-hooks.ts';
import { REPLACED, type Identity } from '../connection.ts';
import { BROKER_LIMITS } from '../limits.ts';
import type { RateLimiter } from '../rate-limiters.ts';
import { Resends } from '../resends.ts';
import type { TopicScheme } from '../topic-scheme.ts';
import { Member, type MemberHandler, type MemberOptions } from './member.ts';
import { Space } from './space.ts';
import type { Spaces } from './spaces.ts';

/** Looking at so many retained messages takes about as long as a packet does. */
const RETAINED_PER_PACKET = 64;

export interface MembershipContext {
  authHooks: AuthHooks;
  /** Of the native dialects, in their order. */
  schemes: readonly TopicScheme[];
  spaces: Spaces;
}

/** What a membership needs of its client's handler. */
export interface MembershipHandler extends MemberHandler {
  /** It no longer has to subscribe in time. */
  settle(): void;
  /** Reports the cause, and ends the connection. */
  disconnect(cause: Cause): void;
  /** Counts work that it has caused as so many packets. */
  spendPackets(count: number): void;
  wrongTopic(verb: string, topic: string): Cause;
}

/**
 * Decides whether and when one client joins its login's space, and takes its packets there. The handler keeps those on
 * the client's native topics, unless `isNamed`.
 */
export class Membership {
  /** Its EdgeDevice names a stock dialect, so no topic is native. */
  readonly isNamed: boolean;
  /** Why it has not joined, where that says more than that its time has run out. */
  hint: Cause | undefined;
  readonly #member: Member;
  readonly #handler: MembershipHandler;
  readonly #context: MembershipContext;
  #space: Space | undefined;
  #hasUsedSpace = false;
  #silence: NodeJS.Timeout | undefined;
  #resends: Resends | undefined;

  constructor(options: MemberOptions & { handler: MembershipHandler }, context: MembershipContext) {
    const { connection, handler } = options;
    this.#member = new Member(options);
    this.#handler = handler;
    this.#context = context;
    this.isNamed = context.authHooks.expectedDialect(connection.identity) === 'stock';
  }

  /** Whether all that it publishes stays in the space, on whatever topic. */
  get isStock(): boolean {
    return this.isNamed || this.#hasUsedSpace;
  }

  /** Whether it is a member, or the next packet is likely to make it one. */
  get maySendLargePackets(): boolean {
    if (this.#space) return true;
    const expected = this.#context.authHooks.expectedDialect(this.#identity);
    return expected === undefined || (expected === 'lastNative' && this.#hasStockWill);
  }

  /** Call once, at the login. Says why, if it should join at once and cannot. */
  begin(): Cause | undefined {
    const expected = this.#context.authHooks.expectedDialect(this.#identity);
    // Our protocol lets a device leave any will, so one that last spoke it is judged by its first packet.
    if (this.isNamed || (expected === undefined && this.#hasStockWill)) return this.#join();
    if (this.#hasStockWill || !this.#member.will)
      this.#silence = setTimeout(() => this.#stayedSilent(), BROKER_LIMITS.silenceMs).unref();
    return undefined;
  }

  /** It has ended, or turned out to be native. Returns whether it had joined. */
  end(): boolean {
    clearTimeout(this.#silence);
    this.#space?.leave(this.#member, REPLACED);
    return this.#space !== undefined;
  }

  maySubscribe({ topic, qos }: Subscription): boolean {
    const refusal = this.#refusal('subscribe', topic) ?? this.#member.subscriptions.add(topic, qos);
    if (refusal) this.#member.report(refusal);
    return !refusal;
  }

  subscribed(subscriptions: Subscription[]): void {
    const isForSpace = subscriptions.map(({ topic }) => !this.#isTypo('subscribe', topic)).includes(true);
    const space = isForSpace ? this.#use(subscriptions) : this.#space;
    if (space) this.#replay(space, subscriptions);
  }

  unsubscribed(filters: string[]): void {
    for (const filter of filters) this.#member.subscriptions.delete(filter);
  }

  /** False ends the connection. */
  publish(packet: InboundPublish, { resends }: RateLimiter): boolean {
    const refusal = this.#refusal('publish', packet.topic);
    if (refusal) this.#handler.disconnect(refusal);
    const space = refusal || this.#isTypo('publish', packet.topic) ? this.#space : this.#use([]);
    if (!this.#member.connection.isOpen) return false;
    if (!this.#isResend(packet, resends)) space?.published(this.#member, packet);
    return true;
  }

  get #identity(): Identity {
    return this.#member.connection.identity;
  }

  get #hasStockWill(): boolean {
    const { will } = this.#member;
    return will !== undefined && !this.#resemblesNative(will.topic) && !this.#isNative(will);
  }

  #isNative({ topic }: Publication): boolean {
    return this.#context.schemes.some((scheme) => scheme.mayPublish(this.#identity, topic));
  }

  #resemblesNative(topic: string): boolean {
    return this.#context.schemes.some((scheme) => scheme.resembles?.(topic));
  }

  /** A device that has mistyped one of our topics must get the hint, and no Node that looks well. */
  #isTypo(verb: string, topic: string): boolean {
    if (this.isStock || !this.#resemblesNative(topic)) return false;
    clearTimeout(this.#silence);
    this.hint = this.#handler.wrongTopic(verb, topic);
    this.#member.report(this.hint);
    return true;
  }

  /** Why it may not use a topic that is not its own, if so. */
  #refusal(verb: string, topic: string): Cause | undefined {
    if (this.#space || this.isNamed) return undefined;
    const expected = this.#context.authHooks.expectedDialect(this.#identity);
    if (expected !== 'motelet' && expected !== 'openNative') return undefined;
    const cause = this.#handler.wrongTopic(verb, topic);
    if (expected === 'motelet' || this.#resemblesNative(topic)) return cause;
    const message = `${cause.message}, and it is connected on those; a stock client needs a login of its own`;
    this.hint = { reason: 'LoginInUse', message };
    return this.hint;
  }

  #stayedSilent(): void {
    const expected = this.#context.authHooks.expectedDialect(this.#identity);
    if (expected === undefined || (expected === 'lastNative' && this.#hasStockWill)) this.#joinOrDisconnect();
  }

  /** Joins if it has not. `latest` are the subscriptions that the caller sees to. */
  #use(latest: Subscription[]): Space | undefined {
    this.#hasUsedSpace = true;
    if (this.#space) return this.#space;
    const space = this.#joinOrDisconnect();
    const filters = new Set(latest.map(({ topic }) => topic));
    const earlier = this.#member.subscriptions.all.filter(({ topic }) => !filters.has(topic));
    if (space) this.#replay(space, earlier);
    return space;
  }

  #replay(space: Space, subscriptions: Subscription[]): void {
    let packets = 0;
    for (const subscription of subscriptions)
      packets += 1 + space.subscribed(this.#member, subscription) / RETAINED_PER_PACKET;
    this.#handler.spendPackets(packets);
  }

  #joinOrDisconnect(): Space | undefined {
    const refusal = this.#join();
    if (refusal) this.#handler.disconnect(refusal);
    return this.#space;
  }

  #join(): Cause | undefined {
    const { connection } = this.#member;
    clearTimeout(this.#silence);
    this.#silence = undefined;
    if (!connection.isOpen || !this.#context.authHooks.admit(connection)) return undefined;
    const outcome = this.#context.spaces.join(this.#member);
    if (!(outcome instanceof Space)) return outcome;
    this.#space = outcome;
    this.hint = undefined;
    this.#handler.settle();
    return undefined;
  }

  /**
   * At QoS 2 a repeat is recognised also on the login's next connection. At QoS 1 that would risk a loss for no promise:
   * a device that restarts uses the same ids again, often for the same messages.
   */
  #isResend(packet: InboundPublish, ofLogin: Resends): boolean {
    if (packet.qos === 0) return false;
    if (packet.qos === 1) return (this.#resends ??= new Resends()).isRepeat(packet);
    return packet.isUnreleased || ofLogin.isRepeat(packet);
  }
}
