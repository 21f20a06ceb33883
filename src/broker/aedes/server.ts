import type { Client } from 'aedes';
import mqttPacket from 'mqtt-packet';
import { AedesClient, type Transport } from './client.ts';
import { RETURN_CODES, type ConnectedClient, type PacketHandler, type PacketLimits } from './contract.ts';
import { ANY_SUBSCRIPTION, UnroutedAedes } from './unrouted.ts';

/** What a SUBACK grants for a topic that is refused. */
const SUBSCRIBE_FAILURE = 128;

// Its cache of 65,536 encoded numbers takes as much memory as 150 devices.
Object.assign(mqttPacket.writeToStream, { cacheNumbers: false });

/** Speaks MQTT 3.1.1 on the streams that it is given, and leaves every decision to each client's handler. */
export class AedesServer {
  readonly #clients = new Map<Client, AedesClient>();
  readonly #limits: PacketLimits;
  readonly #aedes: UnroutedAedes;

  constructor(limits: PacketLimits, connectTimeoutMs: number) {
    this.#limits = limits;
    const clients = this.#clients;
    const handlerOf = (client: Client): PacketHandler | undefined => clients.get(client)?.handler;
    this.#aedes = new UnroutedAedes({
      connectTimeout: connectTimeoutMs,
      // It would cut a slow reader that is making progress. We cap the unsent bytes instead.
      drainTimeout: 0,
      // MQTT 3.1 has 23, which clients do not keep to.
      maxClientsIdLength: Infinity,
      preConnect(client, packet, done) {
        clients.get(client)?.onConnect(packet);
        done(null, true);
      },
      authenticate(client, _username, password, done) {
        void clients
          .get(client)
          ?.onAuthenticate(password ?? Buffer.alloc(0))
          .then((result) => {
            if (result === 'accepted') done(null, true);
            else done(Object.assign(new Error(result), { returnCode: RETURN_CODES[result] }), false);
          });
      },
      authorizeSubscribe(client, { topic, qos }, done) {
        done(null, handlerOf(client)?.maySubscribe(topic, qos) ? ANY_SUBSCRIPTION : null);
      },
      authorizePublish(client, packet, done) {
        const taken = client && clients.get(client)?.onPublish(packet);
        if (taken instanceof Promise) taken.then(() => done(null), done);
        else done(taken ? null : new Error('not authorized'));
      },
    })
      .on('subscribe', (subscriptions, client) =>
        handlerOf(client)?.subscribed(subscriptions.filter(({ qos }) => Number(qos) !== SUBSCRIBE_FAILURE)),
      )
      .on('unsubscribe', (topics, client) => {
        // aedes also unsubscribes a client that it closes.
        if (!client.closed) handlerOf(client)?.unsubscribed(topics);
      })
      .on('ack', (_, client) => handlerOf(client)?.acknowledged())
      .on('clientError', (client, error) => clients.get(client)?.onError(error))
      .on('connectionError', (client, error) => clients.get(client)?.onError(error));
  }

  /** Call before `accept`. Safe to repeat. */
  async start(): Promise<void> {
    if (this.#aedes.closed) await this.#aedes.listen();
  }

  accept(transport: Transport, createHandler: (client: ConnectedClient) => PacketHandler): void {
    const client = this.#aedes.handle(transport.stream);
    this.#clients.set(client, new AedesClient(client, transport, this.#limits, createHandler));
    transport.stream.once('close', () => this.#clients.delete(client));
  }

  close(): Promise<void> {
    return new Promise((resolve) => this.#aedes.close(resolve));
  }
}
