import type { Socket } from 'node:net';
import type { AuthenticateError, ConnectPacket, PublishPacket, Subscription } from 'aedes';
import type { Faults } from '../telemetry/faults.ts';
import { AedesConnection, type AedesClient } from './aedes-connection.ts';
import { GOODBYE, type Cause, type Gatekeeper } from './connection.ts';
import { BROKER_LIMITS } from './limits.ts';
import { PacketSizes } from './packet-sizes.ts';

const NOT_AUTHORIZED = 5;
const TCP_KEEPALIVE_MS = 120_000;
const CLOSED: Cause = { reason: 'ConnectionLost', message: 'the connection closed without a goodbye' };
const FRAME_TOO_LARGE: Cause = {
  reason: 'PacketTooLarge',
  message: `a WebSocket message is larger than the limit of ${BROKER_LIMITS.webSocketMessageBytes} bytes`,
};

/** The network's errors have codes, and aedes's have none. Those of ws are about what was sent. */
function isLostLink({ code, message }: NodeJS.ErrnoException): boolean {
  return code ? !code.startsWith('WS_ERR_') : message === 'connection closed';
}

export interface SessionContext {
  gatekeeper: Gatekeeper;
  faults: Faults;
}

/** One socket's way from accept through login to its end: aedes's hooks, for one client. */
export class Session {
  connection: AedesConnection | undefined;
  readonly #client: AedesClient;
  readonly #socket: Socket;
  readonly #address: string;
  readonly #context: SessionContext;
  readonly #loginDeadline: NodeJS.Timeout;
  #username: string | undefined;
  /** The error that aedes raises after a refusal is no second fault. */
  #refused = false;

  constructor(client: AedesClient, socket: Socket, context: SessionContext) {
    this.#client = client;
    this.#socket = socket;
    this.#address = socket.remoteAddress ?? '';
    this.#context = context;
    this.#loginDeadline = setTimeout(() => {
      this.#cutOff({ reason: 'LoginTimeout', message: 'the device did not log in and subscribe in time' });
    }, BROKER_LIMITS.loginMs);
    const sizes = new PacketSizes();
    // aedes pulls with read(), which shows each chunk here before aedes gets it.
    client.conn.on('data', (chunk: Buffer) => {
      const message = sizes.inspect(chunk);
      if (message) this.#cutOff({ reason: 'PacketTooLarge', message });
    });
    client.conn.once('close', () => {
      clearTimeout(this.#loginDeadline);
      this.connection?.close(client._disconnected ? GOODBYE : CLOSED);
    });
  }

  prepare(packet: ConnectPacket): void {
    // A stored session would replay old commands, and a will can arrive after its successor connected.
    packet.clean = true;
    packet.will = undefined;
    this.#username = packet.username;
    if (!packet.keepalive) this.#socket.setKeepAlive(true, TCP_KEEPALIVE_MS);
    if (packet.protocolVersion === 5) {
      this.#refuse({
        reason: 'UnsupportedProtocol',
        message: 'MQTT 5 is not served; connect with MQTT 3.1.1',
      });
    }
  }

  /** Resolves to the error for aedes, or to null for a device that may come in. */
  async login(password: Buffer): Promise<AuthenticateError | null> {
    const outcome = await this.#context.gatekeeper.login(this.#username ?? '', password);
    if ('reason' in outcome) {
      this.#refuse(outcome);
      return Object.assign(new Error(outcome.message), { returnCode: NOT_AUTHORIZED });
    }
    // Whatever id the client chose, it can only ever replace its own device's connection.
    this.#client.id = outcome.device;
    this.connection = new AedesConnection(this.#client, outcome, this.#socket, this.#context.faults);
    return null;
  }

  maySubscribe({ topic }: Subscription): boolean {
    if (topic === this.connection?.commandTopic) return true;
    this.#report(this.#wrongTopic('subscribe', topic));
    return false;
  }

  subscribed(subscriptions: Subscription[]): void {
    const { connection } = this;
    const granted = subscriptions.find(({ topic }) => topic === connection?.commandTopic);
    if (!connection || !granted || connection.subscribedQos !== undefined || this.#client.closed) return;
    clearTimeout(this.#loginDeadline);
    connection.subscribedQos = granted.qos;
    this.#context.gatekeeper.connected(connection);
  }

  /** Delivering here, synchronously, keeps the order of the wire whatever the mix of QoS levels. */
  publish(packet: PublishPacket): boolean {
    if (!this.connection?.mayPublishTo(packet.topic)) {
      this.#cutOff(this.#wrongTopic('publish', packet.topic));
      return false;
    }
    packet.retain = false;
    this.connection.deliver(packet.payload as Buffer);
    return true;
  }

  failed(error: NodeJS.ErrnoException): void {
    if (error.message === 'keep alive timeout') {
      this.connection?.close({ reason: 'KeepaliveTimeout', message: 'the device stopped sending pings' });
    } else if (error.code === 'WS_ERR_UNSUPPORTED_MESSAGE_LENGTH') {
      this.#cutOff(FRAME_TOO_LARGE);
    } else if (isLostLink(error) || this.#refused) {
      this.connection?.close(CLOSED);
    } else {
      this.#cutOff({ reason: 'MalformedPacket', message: `not valid MQTT: ${error.message.slice(0, 100)}` });
    }
  }

  #wrongTopic(verb: string, topic: string): Cause {
    const own = this.connection
      ? `its topics are ${this.connection.commandTopic}, /msg and /status`
      : 'log in first';
    return {
      reason: 'WrongTopic',
      message: `may not ${verb} to ${JSON.stringify(topic.slice(0, 100))}; ${own}`,
    };
  }

  #refuse(cause: Cause): void {
    this.#refused = true;
    this.#report(cause);
  }

  #report(cause: Cause): void {
    this.#context.faults.report(cause.reason, this.#username ?? this.#address, cause.message);
    if (this.#username) this.#context.gatekeeper.refused(this.#username, cause);
  }

  #cutOff(cause: Cause): void {
    if (this.#client.closed) return;
    this.#refuse(cause);
    this.connection?.close(cause);
    this.#client.close();
  }
}
