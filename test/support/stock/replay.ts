// Plays the device's side of a recording over MQTT. It never waits for a time, only for what the device was sent.
import { once } from 'node:events';
import type { MqttClient } from 'mqtt';
import type { Login } from '../fleet.ts';
import type { Context } from '../suite.ts';
import { until } from '../until.ts';
import { connectAs } from './fleet.ts';
import { type RecordedEvent, recordingOf } from './recording.ts';

type StopBefore = (event: RecordedEvent) => boolean;

export class Replay {
  /** All that its connections have been sent. */
  readonly received: { connection: number; topic: string; text: string }[] = [];
  readonly #context: Context;
  readonly #login: Login;
  readonly #events: RecordedEvent[];
  readonly #clients = new Map<number, MqttClient>();
  readonly #matched = new Set<object>();

  constructor(context: Context, login: Login, capture: string) {
    this.#context = context;
    this.#login = login;
    this.#events = recordingOf(capture);
  }

  /** Plays up to the next message that the device was sent, to where `stopBefore` says, or to the end. */
  async play(stopBefore?: StopBefore) {
    for (let next; (next = this.#events[0]) && next.event !== 'to-device' && !stopBefore?.(next);) {
      this.#events.shift();
      await this.#act(next);
    }
  }

  /** Waits until the device has been sent that message, with the recorded payload, and plays on. */
  async receive(stopBefore?: StopBefore) {
    const { connection, topic, payload } = this.#nextToDevice();
    const isIt = (each: (typeof this.received)[number]) =>
      each.connection === connection && each.topic === topic && each.text === String(payload);
    const found = () => this.received.find((each) => !this.#matched.has(each) && isIt(each));
    this.#matched.add(await until(`"${String(payload)}" on ${topic}`, found));
    await this.play(stopBefore);
  }

  /** Plays on as if the device had been sent that message. */
  async skip(stopBefore?: StopBefore) {
    this.#nextToDevice();
    await this.play(stopBefore);
  }

  #nextToDevice() {
    const next = this.#events.shift();
    if (next?.event !== 'to-device')
      throw new Error(`The recording goes on with ${next?.event ?? 'nothing'}`);
    return next;
  }

  async #act(event: RecordedEvent) {
    if (event.event === 'connect') return this.#connect(event);
    const client = this.#clients.get(event.connection);
    if (!client) return;
    if (event.event === 'from-device')
      await client.publishAsync(event.topic, event.payload, { qos: event.qos, retain: event.retain });
    if (event.event === 'subscribe')
      await client.subscribeAsync(
        Object.fromEntries(event.filters.map(({ topic, qos = 0 }) => [topic, { qos }])),
      );
    if (event.event === 'unsubscribe') await client.unsubscribeAsync(event.filters.map(({ topic }) => topic));
    if (event.event === 'disconnect' || event.event === 'close') {
      this.#clients.delete(event.connection);
      const closed = once(client, 'close');
      // Without a DISCONNECT, so that the will is published, and after all that was written.
      if (event.event === 'close') client.stream.end();
      else client.end();
      await closed;
    } else if (this.#events[0]?.connection !== event.connection) {
      // A round trip, so that another connection cannot overtake this one.
      await client.unsubscribeAsync('replay/nothing');
    }
  }

  async #connect({ connection, clientId, clean, will }: RecordedEvent & { event: 'connect' }) {
    const client = await connectAs(this.#context, this.#login, { clientId, clean, will });
    client.on('message', (topic, payload) =>
      this.received.push({ connection, topic, text: String(payload) }),
    );
    this.#clients.set(connection, client);
  }
}
