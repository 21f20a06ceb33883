import type { Connection, ConnectionListener, Identity, Traffic } from '../connection.ts';
import { BROKER_LIMITS } from '../limits.ts';
import type { BrokerClient } from './broker-client.ts';
import type { Cause } from '../../formats/cause.ts';
import type { Message, TopicScheme } from '../topic-scheme.ts';

const SILENT: Cause = { reason: 'NoAnswer', message: 'it has stopped answering' };
const TOO_FAST: Cause = {
  reason: 'NotPaced',
  message: 'it went on sending to a reader that had stalled, and a broker cannot slow one device',
};

/** A device behind an existing broker, from a sign of life until it is known or believed to be gone. */
export class BrokeredConnection implements Connection {
  readonly transport = 'brokered';
  readonly remoteAddress = 'the broker';
  readonly identity: Identity;
  readonly scheme: TopicScheme;
  /** Payloads only: the rest is between the device and its broker. */
  readonly traffic: Traffic = { received: 0, sent: 0 };
  readonly confirmsArrival = false;
  isOpen = true;
  readonly wasted: Connection['wasted'];
  readonly #client: BrokerClient;
  readonly #onClose: (cause: Cause) => void;
  #listener: ConnectionListener | undefined;
  #pauses = 0;
  #bytesWhilePaused = 0;

  constructor(
    client: BrokerClient,
    { identity, scheme, wasted }: Pick<BrokeredConnection, 'identity' | 'scheme' | 'wasted'>,
    onClose: (cause: Cause) => void,
  ) {
    this.#client = client;
    this.identity = identity;
    this.scheme = scheme;
    this.wasted = wasted;
    this.#onClose = onClose;
  }

  get maxPacketBytes(): number {
    return this.#client.maxPacketBytes;
  }

  listen(listener: ConnectionListener): void {
    this.#listener = listener;
  }

  publish(topic: string, payload: Uint8Array, onAcknowledged?: () => void): void {
    if (!this.isOpen) return;
    this.traffic.sent += payload.length;
    this.#client.publish(topic, payload, onAcknowledged && ((): unknown => this.isOpen && onAcknowledged()));
  }

  pause(): () => void {
    this.#pauses++;
    return () => {
      if (--this.#pauses === 0) this.#bytesWhilePaused = 0;
    };
  }

  deliver({ topic, payload }: Message): void {
    this.traffic.received += payload.length;
    if (this.#pauses > 0 && (this.#bytesWhilePaused += payload.length) > BROKER_LIMITS.unsentBytes)
      this.close(TOO_FAST);
    if (this.isOpen) this.#listener?.message(payload, topic);
  }

  unanswered(): void {
    this.close(SILENT);
  }

  close(cause: Cause): void {
    if (!this.isOpen) return;
    this.isOpen = false;
    this.#onClose(cause);
    this.#listener?.closed(cause);
  }
}
