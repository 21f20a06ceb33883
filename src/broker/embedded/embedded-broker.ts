import { AedesServer } from '../aedes/server.ts';
import { ClientHandler, type HandlerContext } from './client-handler.ts';
import { SHUTTING_DOWN } from '../connection.ts';
import { BROKER_LIMITS } from '../limits.ts';
import { listen, type ListenAddress, type Listener, type ListenerContext } from '../listeners.ts';
import { PendingConnections } from '../pending-connections.ts';
import { RateLimiters } from '../rate-limiters.ts';
import { ServerIdentity } from '../server-identity.ts';
import { Spaces } from '../spaces/spaces.ts';

/** An MQTT broker on which a device can talk to the gateway and to its own login's clients, and to nobody else. */
export class EmbeddedBroker {
  readonly identity = new ServerIdentity();
  /** Its timeout is never reached: PendingConnections has an earlier one, and names the cause. */
  readonly #server = new AedesServer(BROKER_LIMITS, 2 * BROKER_LIMITS.loginMs);
  readonly #handlers = new Set<ClientHandler>();
  readonly #listeners: Listener[] = [];
  readonly #listenerContext: ListenerContext;
  readonly #spaces: Spaces;

  constructor(options: Omit<HandlerContext, 'rateLimiters' | 'spaces'> & Pick<ListenerContext, 'balancers'>) {
    this.#spaces = new Spaces((space) => options.authHooks.opened(space));
    const context = { ...options, rateLimiters: new RateLimiters(), spaces: this.#spaces };
    this.#listenerContext = {
      ...options,
      identity: this.identity,
      pendingConnections: new PendingConnections(options.faults),
      accept: (stream, socket, pending) =>
        this.#server.accept({ stream, socket }, (client) => {
          const handler = new ClientHandler(client, socket, pending, context);
          this.#handlers.add(handler);
          stream.once('close', () => this.#handlers.delete(handler));
          return handler;
        }),
    };
  }

  /** Resolves to the URL that was bound. */
  async listen(address: ListenAddress): Promise<string> {
    await this.#server.start();
    const listener = await listen(address, this.#listenerContext);
    this.#listeners.push(listener);
    return listener.url;
  }

  /** Takes no more connections, so that a balancer tries another replica. */
  stopListening(): void {
    for (const listener of this.#listeners) listener.stop();
  }

  /** For a device that is deleted, or another replica's. May be repeated. */
  dropRetained(device: string): void {
    this.#spaces.forget(device);
  }

  async close(): Promise<void> {
    this.#spaces.closeAll(SHUTTING_DOWN);
    for (const { connection } of this.#handlers) connection?.close(SHUTTING_DOWN);
    await Promise.all(this.#listeners.splice(0).map((listener) => listener.close()));
    await this.#server.close();
  }
}
