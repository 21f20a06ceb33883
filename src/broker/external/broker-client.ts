import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import type { Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import mqtt, { type IClientOptions, type IConnackPacket, type MqttClient } from 'mqtt';
import { acceptAnyBytesAsPong } from '../../protocol/keepalive.ts';
import { messageOf, type Logger } from '../../telemetry/logger.ts';
import { BROKER_LIMITS } from '../limits.ts';
import { Publisher } from './publisher.ts';

const RETRY_MS = 1000;
const TICK_MS = 250;
/** In MQTT 3.1.1 and in 5: a protocol version, credentials or a client that the broker will not have. */
const REFUSALS = [1, 4, 5, 132, 134, 135];
const DISTRUST = /CERT|SELF_SIGNED|UNABLE_TO_|ERR_SSL|ERR_TLS/;

export interface BrokerSettings {
  url: string;
  protocolVersion: 4 | 5;
  /** Read for each attempt, so that files can be replaced. */
  credentials(): Pick<IClientOptions, 'username' | 'password' | 'ca' | 'cert' | 'key'>;
  /** After a pause of this process that long, another may have taken its devices. */
  stallMs: number;
}

export interface BrokerListener {
  connected(): void;
  lost(): void;
  /** Retained messages are left out: they may be of any age. */
  message(topic: string, payload: Buffer): void;
}

/** The gateway's one connection to an existing broker. Each is a new client, so that nothing is ever replayed. */
export class BrokerClient {
  readonly #settings: BrokerSettings;
  readonly #listener: BrokerListener;
  readonly #log: Logger;
  #client: MqttClient | undefined;
  #publisher: Publisher | undefined;
  #tickedAt = performance.now();

  constructor(settings: BrokerSettings, listener: BrokerListener, log: Logger) {
    this.#settings = settings;
    this.#listener = listener;
    this.#log = log;
  }

  get isConnected(): boolean {
    return this.#client !== undefined;
  }

  get maxPacketBytes(): number {
    return this.#publisher?.maxPacketBytes ?? BROKER_LIMITS.brokeredPacketBytes;
  }

  /** Throws for what waiting will not fix. */
  async check(): Promise<void> {
    try {
      (await this.#dial()).client.end(true);
    } catch (cause) {
      const { code } = cause as { code?: string | number };
      if (!REFUSALS.includes(Number(code)) && !DISTRUST.test(String(code))) return;
      throw new Error(
        `cannot connect to ${this.#settings.url} (${messageOf(cause)}); check the --broker flags`,
        { cause },
      );
    }
  }

  async run(signal: AbortSignal): Promise<void> {
    const ticks = setInterval(() => this.#cutIfStalled(), TICK_MS);
    for (let lastProblem = ''; !signal.aborted;) {
      const problem = await this.#serve(signal).then(() => 'the connection closed', messageOf);
      if (problem !== lastProblem && !signal.aborted)
        this.#log.warn({ problem }, 'not connected to the broker; retrying');
      lastProblem = problem;
      await sleep(RETRY_MS * (0.5 + Math.random() / 2), undefined, { signal }).catch(() => {});
    }
    clearInterval(ticks);
  }

  publish(topic: string, bytes: Uint8Array, onAcknowledged?: () => void): void {
    this.#cutIfStalled();
    if (this.#client?.stream.destroyed) return;
    const payload = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
    this.#publisher?.publish(topic, payload, onAcknowledged);
  }

  /** Resolves to whether the broker has granted them all. */
  subscribe(topics: string[]): Promise<boolean> {
    const granted =
      this.#client?.subscribeAsync(topics, { qos: this.#publisher?.maxQos ?? 1 }) ??
      Promise.resolve(undefined);
    return granted.then(
      (grants) => grants?.every(({ qos }) => qos < 128) ?? false,
      () => false,
    );
  }

  unsubscribe(topics: string[]): void {
    this.#client?.unsubscribe(topics, () => {});
  }

  /** Unlike a device's own socket, this one still reaches a device that another replica has taken over. */
  #cutIfStalled(): void {
    if (performance.now() - this.#tickedAt > this.#settings.stallMs) this.#client?.stream.destroy();
    this.#tickedAt = performance.now();
  }

  async #dial(): Promise<{ client: MqttClient; connack: IConnackPacket }> {
    const { url, protocolVersion } = this.#settings;
    const credentials = this.#settings.credentials();
    const clientId = `motelet-gw-${randomBytes(6).toString('hex')}`;
    const session = {
      clientId,
      protocolVersion,
      clean: true,
      keepalive: 10,
      connectTimeout: 10_000,
      reconnectPeriod: 0,
      resubscribe: false,
      // An MQTT 5 broker then keeps a larger message from us. One just over our limit still comes, to be named.
      properties: { maximumPacketSize: 2 * BROKER_LIMITS.packetBytes },
    };
    const client = mqtt.connect(url, { ...credentials, ...session, writeCache: false });
    (client.stream as Partial<Socket>).setNoDelay?.(true);
    acceptAnyBytesAsPong(client);
    try {
      const connack = await new Promise<IConnackPacket>((resolve, reject) => {
        client.stream.on('error', reject);
        client
          .on('error', reject)
          .on('connect', resolve)
          .on('close', () => reject(new Error('the broker closed the connection')));
      });
      return { client, connack };
    } catch (error) {
      client.end(true);
      throw error;
    }
  }

  async #serve(signal: AbortSignal): Promise<void> {
    const { client, connack } = await this.#dial();
    this.#publisher = new Publisher(client, connack);
    this.#client = client.on(
      'message',
      (topic, payload, { retain }) => retain || this.#listener.message(topic, payload),
    );
    this.#log.info({ url: this.#settings.url }, 'connected to the broker');
    this.#listener.connected();
    try {
      await once(client as unknown as NodeJS.EventEmitter, 'close', { signal });
    } finally {
      this.#publisher.close();
      this.#publisher = undefined;
      this.#client = undefined;
      this.#listener.lost();
      client.end(true);
    }
  }
}
