import type { Cause } from '../../formats/cause.ts';
import { isTopicFilter, matchesFilter } from '../../protocol/topic-filter.ts';
import type { Subscription } from '../aedes/contract.ts';
import { BROKER_LIMITS } from '../limits.ts';

export function hasWildcard(filter: string): boolean {
  return filter.includes('#') || filter.includes('+');
}

function tooMany(): Cause {
  const { filters, wildcards, bytes } = BROKER_LIMITS.subscriptions;
  return {
    reason: 'TooManySubscriptions',
    message: `a subscription was refused: the limit for one client is ${filters} filters, ${wildcards} of them with wildcards, and ${bytes} bytes`,
  };
}

/** One client's filters, each with its QoS. */
export class Subscriptions {
  readonly #qosByFilter = new Map<string, number>();
  /** Only these have to be tried one by one. */
  #wildcards: readonly string[] = [];
  #bytes = 0;

  get all(): Subscription[] {
    return [...this.#qosByFilter].map(([topic, qos]) => ({ topic, qos }));
  }

  has(filter: string): boolean {
    return this.#qosByFilter.has(filter);
  }

  /** Says why, if it is refused. */
  add(filter: string, qos: number): Cause | undefined {
    if (!isTopicFilter(filter))
      return { reason: 'WrongTopic', message: `${JSON.stringify(filter.slice(0, 100))} is no topic filter` };
    if (!this.has(filter)) {
      if (!this.#hasRoomFor(filter)) return tooMany();
      if (hasWildcard(filter)) this.#wildcards = this.#wildcards.concat(filter);
      this.#bytes += filter.length;
    }
    // [MQTT-3.8.4-3]
    this.#qosByFilter.set(filter, qos);
    return undefined;
  }

  delete(filter: string): void {
    if (!this.#qosByFilter.delete(filter)) return;
    if (hasWildcard(filter)) this.#wildcards = this.#wildcards.filter((each) => each !== filter);
    this.#bytes -= filter.length;
  }

  /** The highest of those that match [MQTT-3.3.5-1]; -1 if none does. */
  qosFor(topic: string): number {
    let qos = this.#qosByFilter.get(topic) ?? -1;
    for (const filter of this.#wildcards)
      if (matchesFilter(filter, topic)) qos = Math.max(qos, this.#qosByFilter.get(filter) ?? 0);
    return qos;
  }

  #hasRoomFor(filter: string): boolean {
    const { filters, wildcards, bytes } = BROKER_LIMITS.subscriptions;
    if (hasWildcard(filter) && this.#wildcards.length >= wildcards) return false;
    return this.#qosByFilter.size < filters && this.#bytes + filter.length <= bytes;
  }
}
