import type { Connection } from '../../../broker/connection.ts';
import type { DialectContext } from '../../dialect.ts';
import { JsonConnection } from './connection.ts';
import { EarlyMessages } from './early-messages.ts';

const VERB = 'relay/';

/**
 * Takes what a device publishes on connections of its own to the one that has subscribed. Such a connection reaches
 * whichever replica the balancer picks, so that one may have to pass the message to another.
 */
export class Relay {
  readonly #context: Pick<DialectContext, 'replicaClient' | 'admit'>;
  /** The latest of each device, open or not: the next one carries on its streams. */
  readonly #subscribers = new Map<string, JsonConnection>();
  readonly #earlyMessages = new EarlyMessages();

  constructor(context: Pick<DialectContext, 'replicaClient' | 'admit'>) {
    this.#context = context;
  }

  subscribe(connection: Connection): JsonConnection {
    const { device } = connection.identity;
    const subscriber = new JsonConnection(connection, this.#subscribers.get(device), () =>
      this.#earlyMessages.take(device),
    );
    this.#subscribers.set(device, subscriber);
    return subscriber;
  }

  /** Resolves to whether a subscriber took the message. If not, it is kept for the next. */
  async relay(publisher: Connection, payload: Uint8Array): Promise<boolean> {
    const { device } = publisher.identity;
    if (!device || !this.#context.admit(publisher)) return false;
    if (!this.#subscriberOf(device) && (await this.#postToReplicas(publisher, payload))) return true;
    const subscriber = this.#subscriberOf(device);
    if (subscriber) subscriber.relay(publisher, payload);
    else this.#earlyMessages.hold(publisher, payload);
    return subscriber !== undefined;
  }

  /** Undefined for another verb. Else empty if the device is not subscribed here, or how many bytes were of no use. */
  answerReplica(verb: string, body: Buffer): Buffer | undefined {
    if (!verb.startsWith(VERB)) return undefined;
    const subscriber = this.#subscriberOf(verb.slice(VERB.length));
    if (!subscriber) return Buffer.alloc(0);
    let wastedBytes = 0;
    const wasted = (bytes: number): void => void (wastedBytes += bytes);
    subscriber.relay(
      { traffic: { received: body.length, sent: 0 }, isOpen: false, wasted, close() {} },
      body,
    );
    return Buffer.from(String(wastedBytes));
  }

  forget(device: string): void {
    this.#subscribers.delete(device);
  }

  #subscriberOf(device: string): JsonConnection | undefined {
    const subscriber = this.#subscribers.get(device);
    return subscriber?.isOpen ? subscriber : undefined;
  }

  /** All are asked, since the answer to a handshake may come before the cluster says who has the device. */
  #postToReplicas(publisher: Connection, payload: Uint8Array): Promise<boolean> {
    const { replicaClient } = this.#context;
    const posts = [...replicaClient.leaving, ...replicaClient.staying].map(async (replica) => {
      const answer = await replicaClient.post(
        replica,
        VERB + publisher.identity.device,
        Buffer.from(payload),
      );
      if (answer.length === 0) throw new Error('the device is not subscribed there');
      publisher.wasted(Number(answer));
      return true;
    });
    return Promise.any(posts).catch(() => false);
  }
}
