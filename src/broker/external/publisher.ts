import type { IConnackPacket, MqttClient } from 'mqtt';
import { BROKER_LIMITS } from '../limits.ts';

/** Publishes within the limits that a broker has announced, as it would end the connection for a breach of one. */
export class Publisher {
  readonly maxPacketBytes: number;
  readonly maxQos: 0 | 1;
  readonly #client: Pick<MqttClient, 'publish'>;
  readonly #waiting: (() => void)[] = [];
  /** [MQTT-4.9.0-2]. mqtt.js does not keep to it. */
  #sendQuota: number;

  constructor(client: Pick<MqttClient, 'publish'>, { properties = {} }: IConnackPacket) {
    const { maximumPacketSize = Infinity, maximumQoS, receiveMaximum } = properties;
    this.#client = client;
    // MQTT 5 adds a byte for the length of a packet's properties.
    this.maxPacketBytes = Math.min(BROKER_LIMITS.brokeredPacketBytes, maximumPacketSize - 1);
    this.maxQos = maximumQoS === 0 ? 0 : 1;
    this.#sendQuota = receiveMaximum ?? BROKER_LIMITS.brokeredInFlight;
  }

  /** With `onAcknowledged` at QoS 1. Otherwise at QoS 0, which no broker keeps for a device that is away. */
  publish(topic: string, payload: Buffer, onAcknowledged?: () => void): void {
    if (!onAcknowledged) return void this.#client.publish(topic, payload, { qos: 0 });
    this.#waiting.push(() =>
      this.#client.publish(topic, payload, { qos: this.maxQos }, () => {
        this.#sendQuota++;
        this.#drain();
        onAcknowledged();
      }),
    );
    this.#drain();
  }

  /** Drops what has yet to leave. */
  close(): void {
    this.#waiting.length = 0;
  }

  #drain(): void {
    for (let send; this.#sendQuota > 0 && (send = this.#waiting.shift());) {
      this.#sendQuota--;
      send();
    }
  }
}
