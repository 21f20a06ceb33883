import type { Socket } from 'node:net';
import type { Faults } from '../telemetry/faults.ts';
import type { Connection, ConnectionListener, Identity, Traffic } from './connection.ts';
import type { ConnectedClient } from './aedes/contract.ts';
import { BROKER_LIMITS } from './limits.ts';
import { tcpSocketOf } from './listeners.ts';
import type { Cause } from '../formats/cause.ts';
import type { Message } from './topic-scheme.ts';

const NOT_READING: Cause = { reason: 'NotReading', message: 'the device stopped reading its commands' };
const NOT_SUBSCRIBED = `only ${BROKER_LIMITS.earlyMessages} messages are kept until it subscribes to its commands`;

interface Endpoint extends Pick<Connection, 'wasted'> {
  socket: Socket;
  address: string;
}

/** A logged-in client of the embedded broker. */
export class EmbeddedConnection implements Connection {
  readonly identity: Identity;
  readonly transport = 'direct';
  readonly remoteAddress: string;
  readonly wasted: Connection['wasted'];
  /** The lowest QoS that the device has subscribed with; undefined until it has. */
  subscribedQos: number | undefined;
  /** For its space. A client that has one has no listener. */
  onClose: ((cause: Cause) => void) | undefined;
  readonly #client: ConnectedClient;
  readonly #faults: Faults;
  /** [MQTT-4.6.0-2]: acknowledgements come in the order of the packets. */
  readonly #awaitingAck: (() => void)[] = [];
  /** What came before the subscription: a job's output may, from a device that has just reconnected. */
  readonly #undelivered: Message[] = [];
  #listener: ConnectionListener | undefined;
  readonly #socket: Socket;
  #traffic: Traffic = { received: 0, sent: 0 };
  #unsentBytes = 0;
  #closed = false;

  constructor(
    client: ConnectedClient,
    identity: Identity,
    { socket, address, wasted }: Endpoint,
    faults: Faults,
  ) {
    this.#faults = faults;
    this.#client = client;
    this.identity = identity;
    this.remoteAddress = address;
    this.wasted = wasted;
    // A TLS socket counts only what it has decrypted.
    this.#socket = tcpSocketOf(socket);
  }

  get traffic(): Traffic {
    // A socket that TLS has taken over stops counting when it closes, without keeping its figures.
    const { bytesRead, bytesWritten } = this.#socket;
    this.#traffic = {
      received: Math.max(bytesRead, this.#traffic.received),
      sent: Math.max(bytesWritten || 0, this.#traffic.sent),
    };
    return this.#traffic;
  }

  get isOpen(): boolean {
    return !this.#closed;
  }

  get confirmsArrival(): boolean {
    return Boolean(this.subscribedQos);
  }

  listen(listener: ConnectionListener): void {
    this.#listener = listener;
    // Not at once: the listener's owner may still be under construction.
    queueMicrotask(() => this.#flush());
  }

  publish(topic: string, bytes: Uint8Array, onAcknowledged?: () => void): void {
    if (this.#closed) return;
    if (this.#unsentBytes > BROKER_LIMITS.unsentBytes) {
      this.#faults.report(NOT_READING.reason, this.identity.device, NOT_READING.message);
      return this.close(NOT_READING);
    }
    const qos = onAcknowledged && this.subscribedQos ? 1 : 0;
    if (onAcknowledged && qos === 1) this.#awaitingAck.push(onAcknowledged);
    const payload = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
    this.#unsentBytes += payload.length;
    this.#client.publish(topic, payload, qos, () => {
      this.#unsentBytes -= payload.length;
      if (!this.#closed && qos === 0) onAcknowledged?.();
      if (this.#closed && this.#unsentBytes === 0) this.#client.close();
    });
  }

  pause(): () => void {
    return this.#client.pause();
  }

  close(cause: Cause): void {
    if (this.#closed) return;
    this.#closed = true;
    this.#listener?.closed(cause);
    this.onClose?.(cause);
    if (this.#unsentBytes === 0) this.#client.close();
    else setTimeout(() => this.#client.close(), BROKER_LIMITS.lingerMs).unref();
  }

  deliver(topic: string, payload: Uint8Array): void {
    const isKept =
      !this.#closed && (this.#listener || this.#undelivered.length < BROKER_LIMITS.earlyMessages);
    if (isKept) this.#undelivered.push({ topic, payload });
    else if (!this.#closed)
      this.#faults.report('NotSubscribed', this.identity.device || this.remoteAddress, NOT_SUBSCRIBED);
    if (!isKept || !this.#listener) this.wasted(payload.length);
    this.#flush();
  }

  /** Returns whether one was awaited. */
  acknowledge(): boolean {
    const onAcknowledged = this.#closed ? undefined : this.#awaitingAck.shift();
    onAcknowledged?.();
    return onAcknowledged !== undefined;
  }

  #flush(): void {
    for (let next; this.#listener && !this.#closed && (next = this.#undelivered.shift());)
      this.#listener.message(next.payload, next.topic);
  }
}
