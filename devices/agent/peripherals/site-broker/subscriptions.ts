import type { MqttClient } from 'mqtt';
import type { ISubackPacket } from 'mqtt-packet';
import { isTopicFilter } from '../../../../src/protocol/topic-filter.ts';
import { SITE_LIMITS } from './limits.ts';
import { isSafeTopic } from './safe-topic.ts';

const FILTERS_IN_PACKET = 64;
const FAILURE = 0x80;

export interface SubscriptionsListener {
  answered(): void;
  problem(subject: string, problem: string): void;
  /** The last message for this filter has come. */
  ended(filter: string): void;
}

/** What one connection listens to, and for whom. All are at QoS 0, so the broker keeps nothing for us. */
export class Subscriptions {
  readonly #client: MqttClient;
  readonly #listener: SubscriptionsListener;
  /** By filter. */
  readonly #owners = new Map<string, string[]>();
  #unsent: string[] = [];
  #unanswered = 0;
  #bytes = 0;

  constructor(client: MqttClient, listener: SubscriptionsListener) {
    this.#client = client;
    this.#listener = listener;
  }

  get isSettled(): boolean {
    return this.#unsent.length === 0 && this.#unanswered === 0;
  }

  has(filter: string): boolean {
    return this.#owners.has(filter);
  }

  add(filter: string, owner: string): void {
    const owners = this.#owners.get(filter);
    if (owners?.includes(owner)) return;
    if (owners) return void owners.push(owner);
    const { count, bytes } = SITE_LIMITS.subscriptions;
    if (!isTopicFilter(filter) || !isSafeTopic(filter))
      return this.#listener.problem(filter, 'it is no topic that can be subscribed to');
    if (this.#owners.size >= count || this.#bytes + filter.length > bytes)
      return this.#listener.problem(
        'subscriptions',
        `they are over the limit of ${count}, or of ${bytes} bytes`,
      );
    this.#owners.set(filter, [owner]);
    this.#bytes += filter.length;
    if (this.#unsent.push(filter) === 1) queueMicrotask(() => this.flush());
  }

  /** Returns the filters that nobody is left to listen to. */
  release(owner: string): string[] {
    this.flush();
    const unused: string[] = [];
    for (const [filter, owners] of this.#owners) {
      if (!owners.includes(owner)) continue;
      owners.splice(owners.indexOf(owner), 1);
      if (owners.length > 0) continue;
      this.#owners.delete(filter);
      this.#bytes -= filter.length;
      unused.push(filter);
    }
    const onAnswer = (): void => {
      for (const filter of unused) if (!this.has(filter)) this.#listener.ended(filter);
    };
    if (unused.length > 0 && this.#client.connected) this.#client.unsubscribe(unused, onAnswer);
    return unused;
  }

  /** Call before a request, whose reply must find its subscription. */
  flush(): void {
    while (this.#unsent.length > 0 && this.#client.connected) {
      const filters = this.#unsent.splice(0, FILTERS_IN_PACKET);
      this.#unanswered++;
      this.#client.subscribe(filters, { qos: 0 }, (_, __, answer) => this.#onAnswer(filters, answer));
    }
  }

  #onAnswer(filters: string[], answer: ISubackPacket | undefined): void {
    this.#unanswered--;
    for (const [at, filter] of filters.entries())
      if (answer?.granted[at] === FAILURE)
        this.#listener.problem(filter, 'the broker refuses the subscription');
    this.#listener.answered();
  }
}
