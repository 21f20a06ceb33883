import type { MqttClient } from 'mqtt';
import type { HostLink } from '../../../../src/stock/link.ts';
import type { StockMessage } from '../../../../src/stock/message.ts';
import { SITE_LIMITS } from './limits.ts';
import { RetainedMessages } from './retained-messages.ts';
import { isSafeTopic } from './safe-topic.ts';
import { Subscriptions, type SubscriptionsListener } from './subscriptions.ts';

/** No Peripheral has this name. */
const DIALECTS = '';

/** A host's way to a site's broker, for one connection. */
export class BrokerLink implements HostLink {
  readonly isShared = true;
  /** Only what subscribing brings counts. The chatter of other devices is no sign that an answer is on its way. */
  progress = 0;
  readonly #client: MqttClient;
  readonly #subscriptions: Subscriptions;
  readonly #retained = new RetainedMessages();
  #owner = DIALECTS;

  constructor(client: MqttClient, listener: Omit<SubscriptionsListener, 'answered'>) {
    this.#client = client;
    this.#subscriptions = new Subscriptions(client, { ...listener, answered: () => this.progress++ });
  }

  get isSubscribed(): boolean {
    return this.#subscriptions.isSettled;
  }

  listen(filter: string): void {
    this.#subscriptions.add(filter, this.#owner);
  }

  /** What `work` listens to is dropped again with `release`. */
  listeningFor<T>(owner: string, work: () => T): T {
    this.#owner = owner;
    try {
      return work();
    } finally {
      this.#owner = DIALECTS;
    }
  }

  release(owner: string): void {
    for (const filter of this.#subscriptions.release(owner)) this.#retained.delete(filter);
  }

  /** A broker does not say who listens. */
  reaches(topic: string): boolean {
    const { connected, stream } = this.#client;
    return (
      connected && stream.writable && stream.writableLength < SITE_LIMITS.unsentBytes && isSafeTopic(topic)
    );
  }

  /** At QoS 0, which no broker repeats, or keeps for a device that is away. */
  publish(topic: string, payload: Buffer, retain: boolean): void {
    if (!this.reaches(topic)) return;
    this.#subscriptions.flush();
    this.#client.publish(topic, payload, { qos: 0, retain });
  }

  retained(topic: string): StockMessage | undefined {
    return this.#retained.get(topic);
  }

  received(message: StockMessage): void {
    if (message.isRetained) this.progress++;
    if (this.#subscriptions.has(message.topic)) this.#retained.note(message);
  }
}
