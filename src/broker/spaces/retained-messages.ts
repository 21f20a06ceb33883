import type { Cause } from '../../formats/cause.ts';
import { matchesFilter } from '../../protocol/topic-filter.ts';
import type { Publication } from '../aedes/contract.ts';
import { BROKER_LIMITS } from '../limits.ts';
import { sizeOf, store, type StoredMessage } from './stored-message.ts';
import { hasWildcard } from './subscriptions.ts';

interface RetainedMessage extends StoredMessage {
  readonly sequence: number;
}

interface Usage {
  messages: number;
  bytes: number;
}

interface LoginMessages {
  readonly byTopic: Map<string, RetainedMessage>;
  bytes: number;
}

/** Gives undefined for each message that it has looked at in vain, so that its reader can take a break. */
export type Replay = Iterator<StoredMessage | undefined, void>;

function excess(used: Usage, bytes: number, limit: Usage, whose: string): Cause | undefined {
  if (used.messages < limit.messages && used.bytes + bytes <= limit.bytes) return undefined;
  return {
    reason: 'TooMuchRetained',
    message: `a message was delivered but not retained: the limit for ${whose} is ${limit.messages} messages and ${limit.bytes} bytes`,
  };
}

function* matching(messages: Iterable<RetainedMessage>, filter: string, until: number): Replay {
  for (const message of messages)
    yield message.sequence <= until && matchesFilter(filter, message.topic) ? message : undefined;
}

/** The retained messages of all logins on this replica, each login's apart. */
export class RetainedMessages {
  readonly #byDevice = new Map<string, LoginMessages>();
  readonly #used: Usage = { messages: 0, bytes: 0 };
  #sequence = 0;

  get(device: string, topic: string): StoredMessage | undefined {
    return this.#byDevice.get(device)?.byTopic.get(topic);
  }

  count(device: string): number {
    return this.#byDevice.get(device)?.byTopic.size ?? 0;
  }

  /**
   * Says why, if it is not kept. The topic's last message goes in any case, since it is out of date. Other logins cannot
   * crowd out what the gateway retains.
   */
  put(device: string, message: Publication, publisher: 'client' | 'gateway'): Cause | undefined {
    const login = this.#byDevice.get(device) ?? { byTopic: new Map<string, RetainedMessage>(), bytes: 0 };
    this.#byDevice.set(device, login);
    const previous = login.byTopic.get(message.topic);
    if (previous) this.#account(login, -1, -sizeOf(previous));
    const bytes = sizeOf(message);
    const others = { messages: login.byTopic.size - (previous ? 1 : 0), bytes: login.bytes };
    // [MQTT-3.3.1-10]
    const isDeletion = message.payload.length === 0;
    const cause = isDeletion ? undefined : this.#refusal(others, bytes, publisher);
    if (isDeletion || cause) login.byTopic.delete(message.topic);
    else {
      const { topic, payload, qos } = store(message);
      const sequence = ++this.#sequence;
      // A new object for each value of a sensor would live just long enough to be costly to collect.
      if (previous) Object.assign(previous, { payload, qos, sequence });
      else login.byTopic.set(topic, { topic, payload, qos, sequence });
      this.#account(login, 1, bytes);
    }
    return cause;
  }

  /** Those that match now. One that is replaced before its turn is left out: the subscriber gets the new one live. */
  replay(device: string, filter: string): Replay | undefined {
    const byTopic = this.#byDevice.get(device)?.byTopic;
    if (hasWildcard(filter))
      return byTopic?.size ? matching(byTopic.values(), filter, this.#sequence) : undefined;
    const message = byTopic?.get(filter);
    return message && this.#unlessReplaced(device, message.topic, message.sequence);
  }

  forget(device: string): void {
    const login = this.#byDevice.get(device);
    if (!login) return;
    this.#byDevice.delete(device);
    this.#account(login, -login.byTopic.size, -login.bytes);
    login.byTopic.clear();
  }

  *#unlessReplaced(device: string, topic: string, sequence: number): Replay {
    const message = this.#byDevice.get(device)?.byTopic.get(topic);
    if (message?.sequence === sequence) yield message;
  }

  #refusal(login: Usage, bytes: number, publisher: 'client' | 'gateway'): Cause | undefined {
    const cause = excess(login, bytes, BROKER_LIMITS.retainedByLogin, 'one login');
    if (cause || publisher === 'gateway') return cause;
    return excess(this.#used, bytes, BROKER_LIMITS.retainedByReplica, 'all logins of a replica');
  }

  #account(login: LoginMessages, messages: number, bytes: number): void {
    login.bytes += bytes;
    this.#used.messages += messages;
    this.#used.bytes += bytes;
  }
}
