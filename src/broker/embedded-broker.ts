import { Aedes, type Client } from 'aedes';
import mqttPacket from 'mqtt-packet';
import type { AedesClient } from './aedes-connection.ts';
import { RateLimiters } from './rate-limiters.ts';
import { SHUTTING_DOWN } from './connection.ts';
import { BROKER_LIMITS } from './limits.ts';
import { listen, type ListenAddress, type Doorway, type Listener } from './listeners.ts';
import { PendingConnections } from './pending-connections.ts';
import { ServerIdentity } from './server-identity.ts';
import { Session, type SessionContext } from './session.ts';
import type { Cause } from '../formats/cause.ts';

const UNSUBSCRIBED: Cause = { reason: 'Unsubscribed', message: 'the device unsubscribed from its commands' };

// Its cache of 65,536 encoded numbers takes as much memory as 150 devices.
Object.assign(mqttPacket.writeToStream, { cacheNumbers: false });

/** An MQTT broker on which a device can talk to the gateway, and to nobody else. */
export class EmbeddedBroker {
  readonly identity = new ServerIdentity();
  readonly #doorway: Doorway;
  readonly #sessions = new Map<Client, Session>();
  readonly #listeners: Listener[] = [];
  readonly #aedes: Aedes;

  constructor(options: Omit<SessionContext, 'allowances'> & Pick<Doorway, 'balancers'>) {
    const context = { ...options, allowances: new RateLimiters() };
    this.#doorway = {
      ...context,
      identity: this.identity,
      lobby: new PendingConnections(context.faults),
      accept: (stream, socket, visitor) => {
        const client = this.#aedes.handle(stream) as AedesClient;
        // aedes adds a listener for each write that waits, and Node's warning would land in our JSON log.
        stream.setMaxListeners(0);
        this.#sessions.set(client, new Session(client, socket, visitor, context));
        stream.once('close', () => this.#sessions.delete(client));
      },
    };
    const sessions = this.#sessions;
    this.#aedes = new Aedes({
      connectTimeout: 2 * BROKER_LIMITS.loginMs,
      // It would cut a slow reader that is making progress. We cap the unsent bytes instead.
      drainTimeout: 0,
      preConnect(client, packet, done) {
        sessions.get(client)?.prepare(packet);
        done(null, true);
      },
      authenticate(client, _username, password, done) {
        void sessions
          .get(client)
          ?.login(password ?? Buffer.alloc(0))
          .then((refusal) => done(refusal, !refusal));
      },
      authorizeSubscribe(client, subscription, done) {
        done(null, sessions.get(client)?.maySubscribe(subscription) ? subscription : null);
      },
      authorizePublish(client, packet, done) {
        const taken = client && sessions.get(client)?.publish(packet);
        if (taken instanceof Promise) taken.then(() => done(null), done);
        else done(taken ? null : new Error('not authorized'));
      },
      authorizeForward: (client, packet) =>
        packet.topic === sessions.get(client)?.connection?.commandTopic ? packet : null,
    })
      .on('subscribe', (subscriptions, client) => sessions.get(client)?.subscribed(subscriptions))
      .on('unsubscribe', (topics, client) => {
        const connection = sessions.get(client)?.connection;
        if (!client.closed && connection && topics.includes(connection.commandTopic))
          connection.close(UNSUBSCRIBED);
      })
      .on('ack', (_, client) => sessions.get(client)?.acknowledged())
      .on('clientError', (client, error) => sessions.get(client)?.failed(error))
      .on('connectionError', (client, error) => sessions.get(client)?.failed(error));
  }

  /** Resolves to the URL that was bound. */
  async listen(address: ListenAddress): Promise<string> {
    if (this.#aedes.closed) await this.#aedes.listen();
    const listener = await listen(address, this.#doorway);
    this.#listeners.push(listener);
    return listener.url;
  }

  /** Takes no more connections, so that a balancer tries another replica. */
  stopListening(): void {
    for (const listener of this.#listeners) listener.stop();
  }

  async close(): Promise<void> {
    for (const { connection } of this.#sessions.values()) connection?.close(SHUTTING_DOWN);
    await Promise.all(this.#listeners.splice(0).map((listener) => listener.close()));
    await new Promise<void>((resolve) => this.#aedes.close(resolve));
  }
}
