import type { Cause } from '../../formats/cause.ts';
import { isTopicName } from '../../protocol/topic-filter.ts';
import type { Publication, Subscription } from '../aedes/contract.ts';
import { REPLACED, type Identity, type Traffic } from '../connection.ts';
import { BROKER_LIMITS } from '../limits.ts';
import type { SpaceListener, SpaceMessage, TopicSpace } from '../topic-space.ts';
import type { Member } from './member.ts';
import type { ReplayGuard } from './replay-guard.ts';
import type { RetainedMessages } from './retained-messages.ts';
import { payloadOf } from './stored-message.ts';
import { hasWildcard } from './subscriptions.ts';

const TOO_MANY_CLIENTS: Cause = {
  reason: 'TooManyClients',
  message: `its login has the limit of ${BROKER_LIMITS.clientsPerLogin} clients already`,
};

/** What all spaces share. */
export interface SpaceContext {
  readonly retained: RetainedMessages;
  readonly replayGuard: ReplayGuard;
  closed(space: Space): void;
}

function plus(sum: Traffic, { connection: { traffic } }: Member): Traffic {
  return { received: sum.received + traffic.received, sent: sum.sent + traffic.sent };
}

/** Routes among the few clients of one login, so a message costs the same however many other logins there are. */
export class Space implements TopicSpace {
  readonly identity: Identity;
  readonly transport = 'direct';
  remoteAddress: string;
  readonly #context: SpaceContext;
  /** Replaced and never changed, so that one may leave while we go through them. */
  #members: readonly Member[] = [];
  #listener: SpaceListener | undefined;
  #cause: Cause | undefined;
  #pastTraffic: Traffic = { received: 0, sent: 0 };
  #pauses = 0;
  /** While it is paused. */
  #resumes: Map<Member, () => void> | undefined;

  constructor({ connection }: Member, context: SpaceContext) {
    this.identity = connection.identity;
    this.remoteAddress = connection.remoteAddress;
    this.#context = context;
  }

  get isOpen(): boolean {
    return !this.#cause;
  }

  get traffic(): Traffic {
    return this.#members.reduce(plus, this.#pastTraffic);
  }

  listen(listener: SpaceListener): void {
    this.#listener = listener;
  }

  hasSubscriber(topic: string): boolean {
    return this.#members.some(({ subscriptions }) => subscriptions.qosFor(topic) >= 0);
  }

  /** At QoS 0, and ahead of what waits in an outbox: a command must not arrive long after it was given up. */
  publish(topic: string, payload: Buffer, retain: boolean): void {
    if (this.#cause || !isTopicName(topic)) return;
    if (retain)
      this.#context.retained.put(this.identity.device, { topic, payload, qos: 0, retain }, 'gateway');
    for (const { subscriptions, connection } of this.#members)
      if (subscriptions.qosFor(topic) >= 0) connection.publish(topic, payload);
  }

  retained(topic: string): SpaceMessage | undefined {
    const message = this.#context.retained.get(this.identity.device, topic);
    return message && { topic, payload: payloadOf(message) };
  }

  pause(): () => void {
    this.#pauses++;
    this.#resumes ??= new Map(this.#members.map((member) => [member, member.connection.pause()]));
    return () => {
      if (--this.#pauses > 0) return;
      for (const resume of this.#resumes?.values() ?? []) resume();
      this.#resumes = undefined;
    };
  }

  close(cause: Cause): void {
    if (this.#cause) return;
    this.#cause = cause;
    this.#context.closed(this);
    for (const member of this.#members) {
      this.#remove(member);
      member.connection.close(cause);
    }
    const listener = this.#listener;
    this.#listener = undefined;
    listener?.closed(cause);
  }

  hasNewerThan(member: Member): boolean {
    return this.#members.some((each) => member.isOlderThan(each));
  }

  /** Says why, if it may not. */
  join(member: Member): Cause | undefined {
    const replaced = this.#members.filter((each) => each.isSameClientAs(member));
    // A client joins at its first packet, by when its successor may have.
    if (replaced.some((each) => member.isOlderThan(each))) return REPLACED;
    if (this.#members.length - replaced.length >= BROKER_LIMITS.clientsPerLogin) return TOO_MANY_CLIENTS;
    // Their wills go out now, before their successor can announce itself.
    for (const each of replaced) {
      this.#remove(each);
      each.connection.close(REPLACED);
      this.#publishWill(each);
    }
    if (this.#cause) return this.#cause;
    if (this.#members.length === 0) this.remoteAddress = member.connection.remoteAddress;
    this.#members = this.#members.concat(member);
    this.#resumes?.set(member, member.connection.pause());
    member.connection.onClose = (cause) => this.#lose(member, cause);
    this.#listener?.joined(member.will && { topic: member.will.topic, payload: member.will.payload });
    if (replaced.some((each) => each.leftNoWord)) this.#listener?.superseded();
    return undefined;
  }

  /** For a client that stays connected, so its will is not published. */
  leave(member: Member, cause: Cause): void {
    if (this.#remove(member) && this.#members.length === 0) this.#listener?.emptied(cause);
  }

  /** Returns how many retained messages must be looked at for it. */
  subscribed(member: Member, subscription: Subscription): number {
    const { retained, replayGuard } = this.#context;
    const { device } = this.identity;
    const replay = retained.replay(device, subscription.topic);
    const isWildcard = hasWildcard(subscription.topic);
    if (isWildcard && replayGuard.withholds(device)) member.withholdReplay();
    else if (replay) member.replay(subscription, replay);
    this.#listener?.subscribed(subscription.topic);
    return isWildcard ? retained.count(device) : 1;
  }

  published(member: Member, message: Publication): void {
    this.#route(member, message);
    this.#listener?.message({ topic: message.topic, payload: message.payload });
  }

  #route(publisher: Member, message: Publication): void {
    const refusal = message.retain && this.#context.retained.put(this.identity.device, message, 'client');
    for (const member of this.#members) member.offer(message);
    if (refusal) publisher.report(refusal);
  }

  #publishWill(member: Member): void {
    const will = member.dueWill;
    if (!will || this.#cause) return;
    this.#route(member, will);
    this.#listener?.message({ topic: will.topic, payload: will.payload, isWill: true });
  }

  #lose(member: Member, cause: Cause): void {
    this.#remove(member);
    this.#publishWill(member);
    if (this.#members.length === 0) this.#listener?.emptied(cause);
    else if (member.leftNoWord && this.hasNewerThan(member)) this.#listener?.superseded();
  }

  /** Returns whether it was a member. */
  #remove(member: Member): boolean {
    if (!this.#members.includes(member)) return false;
    this.#members = this.#members.filter((each) => each !== member);
    this.#pastTraffic = plus(this.#pastTraffic, member);
    this.#resumes?.get(member)?.();
    this.#resumes?.delete(member);
    member.connection.onClose = undefined;
    this.#context.replayGuard.ended(this.identity.device, member.visit);
    member.clear();
    return true;
  }
}
