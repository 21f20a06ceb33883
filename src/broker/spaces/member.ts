import type { Cause } from '../../formats/cause.ts';
import { isTopicName } from '../../protocol/topic-filter.ts';
import type { ConnectedClient, ConnectRequest, Publication, Subscription } from '../aedes/contract.ts';
import type { EmbeddedConnection } from '../embedded-connection.ts';
import { BROKER_LIMITS } from '../limits.ts';
import { Outbox } from './outbox.ts';
import { REPLAY_WITHHELD, type Visit } from './replay-guard.ts';
import type { Replay } from './retained-messages.ts';
import { Subscriptions } from './subscriptions.ts';

const SLOW_READER: Cause = {
  reason: 'SlowReader',
  message: `messages for one of its clients were dropped: the limit of ${BROKER_LIMITS.queuedBytes} bytes were waiting for it`,
};

/** What a member needs of its client's handler. */
export interface MemberHandler {
  /** Shows it in the log and in the device's status. */
  report(cause: Cause): void;
}

export interface MemberOptions {
  client: ConnectedClient;
  connection: EmbeddedConnection;
  handler: MemberHandler;
  request: Pick<ConnectRequest, 'clientId' | 'keepaliveSeconds' | 'will'>;
}

let logins = 0;

/** One client, as a space knows it. It may subscribe before it joins one, and hears nothing until then. */
export class Member {
  readonly connection: EmbeddedConnection;
  readonly will: Publication | undefined;
  readonly subscriptions = new Subscriptions();
  readonly #client: ConnectedClient;
  readonly #handler: MemberHandler;
  readonly #clientId: string;
  readonly #keepaliveSeconds: number;
  readonly #loginOrder = ++logins;
  readonly #loggedInAt = performance.now();
  #wasReplayWithheld = false;
  /** Most devices are never sent anything but the gateway's commands. */
  #outbox: Outbox | undefined;
  #lastReason: string | undefined;

  constructor({ client, connection, handler, request }: MemberOptions) {
    const { clientId, keepaliveSeconds, will } = request;
    this.#client = client;
    this.connection = connection;
    this.#handler = handler;
    this.#clientId = clientId;
    this.#keepaliveSeconds = keepaliveSeconds;
    this.will = will && isTopicName(will.topic) ? will : undefined;
  }

  /** [MQTT-3.1.2-10] */
  get dueWill(): Publication | undefined {
    return this.#client.hasDisconnected ? undefined : this.will;
  }

  /** For one that is gone: neither a will nor a DISCONNECT says so. */
  get leftNoWord(): boolean {
    return !this.will && !this.#client.hasDisconnected;
  }

  get visit(): Visit {
    return {
      replayedBytes: this.#outbox?.replayedBytes ?? 0,
      wasReplayWithheld: this.#wasReplayWithheld,
      isGraceful: this.#client.hasDisconnected,
      keepalives: (performance.now() - this.#loggedInAt) / 1000 / this.#keepaliveSeconds,
    };
  }

  /** Whether they are two connections of one program. Some programs make up a new client id at each start. */
  isSameClientAs(other: Member): boolean {
    if (this.#clientId !== '' && this.#clientId === other.#clientId) return true;
    return this.will !== undefined && this.will.topic === other.will?.topic;
  }

  isOlderThan(other: Member): boolean {
    return this.#loginOrder < other.#loginOrder;
  }

  /** Sends another client's message, or its own, if it subscribes to that. */
  offer({ topic, payload, qos }: Publication): void {
    const subscribedQos = this.subscriptions.qosFor(topic);
    if (subscribedQos < 0) return;
    // [MQTT-3.8.4-6], [MQTT-3.3.1-9]
    const message = { topic, payload, qos: Math.min(qos, subscribedQos), retain: false };
    if (!this.#openOutbox().send(message)) this.report(SLOW_READER);
  }

  replay({ topic: filter, qos }: Subscription, replay: Replay): void {
    if (!this.#openOutbox().replay({ filter, qos, replay })) this.report(SLOW_READER);
  }

  withholdReplay(): void {
    this.#wasReplayWithheld = true;
    this.report(REPLAY_WITHHELD);
  }

  /** Drops what waits to be sent to it. */
  clear(): void {
    this.#outbox?.clear();
  }

  /** Once for a run of the same cause, which may come with every message. */
  report(cause: Cause): void {
    if (cause.reason !== this.#lastReason) this.#handler.report(cause);
    this.#lastReason = cause.reason;
  }

  #openOutbox(): Outbox {
    return (this.#outbox ??= new Outbox(this.#client, this.subscriptions));
  }
}
