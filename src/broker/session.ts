import type { Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { TLSSocket } from 'node:tls';
import type { AuthenticateError, ConnectPacket, PublishPacket, Subscription } from 'aedes';
import type { Faults } from '../telemetry/faults.ts';
import { AedesConnection, type AedesClient } from './aedes-connection.ts';
import type { RateLimiter, RateLimiters } from './rate-limiters.ts';
import { GOODBYE, type AuthHooks, type OneReply, type LoginFailure } from './connection.ts';
import { ReadThrottle } from './read-throttle.ts';
import { BROKER_LIMITS } from './limits.ts';
import type { Visitor } from './pending-connections.ts';
import { PacketSizes } from './packet-sizes.ts';
import type { Cause } from '../formats/cause.ts';

const UNAVAILABLE = 3;
const NOT_AUTHORIZED = 5;
const CONNECT = 0x10;
const TCP_KEEPALIVE_MS = 120_000;
const CLOSED: Cause = { reason: 'ConnectionLost', message: 'the connection closed without a goodbye' };
const FRAME_TOO_LARGE: Cause = {
  reason: 'PacketTooLarge',
  message: `a WebSocket message is larger than the limit of ${BROKER_LIMITS.webSocketMessageBytes} bytes`,
};

const NOT_MQTT: Cause = {
  reason: 'MalformedPacket',
  message: 'not valid MQTT: it does not begin with CONNECT',
};
const TOO_EAGER: Cause = {
  reason: 'PacketTooLarge',
  message: `more than the limit of ${BROKER_LIMITS.unauthenticatedBytes} bytes came before the login`,
};
const TOO_FAST: Cause = {
  reason: 'PacketRate',
  message: `it is slowed to the limit of ${BROKER_LIMITS.packetRate.perSecond} small packets a second`,
};
const TOO_WASTEFUL: Cause = {
  reason: 'StrayRate',
  message: `what nobody listens to is slowed to the limit of ${BROKER_LIMITS.strayRate.perSecond} bytes a second`,
};
const ANSWERED: Cause = { reason: 'Answered', message: 'it has had its answer' };

let connections = 0;

/** The network's errors have codes, and aedes's have none. Those of ws are about what was sent. */
function isLostLink({ code, message }: NodeJS.ErrnoException): boolean {
  return code ? !code.startsWith('WS_ERR_') : message === 'connection closed';
}

export interface SessionContext {
  authHooks: AuthHooks;
  faults: Faults;
  allowances: RateLimiters;
}

/** One socket's way from accept through login to its end: aedes's hooks, for one client. */
export class Session {
  connection: AedesConnection | undefined;
  readonly #client: AedesClient;
  readonly #socket: Socket;
  readonly #visitor: Visitor;
  readonly #context: SessionContext;
  readonly #sizes = new PacketSizes();
  /** Only a device has one; all others are held to the bytes before a login. */
  #allowance: RateLimiter | undefined;
  #reply: OneReply | undefined;
  #username: string | undefined;
  /** The error that aedes raises after a refusal is no second fault. */
  #refused = false;
  /** The last of its messages that are on their way to another connection of the device. */
  #relaying: Promise<void> | undefined;

  constructor(client: AedesClient, socket: Socket, visitor: Visitor, context: SessionContext) {
    this.#client = client;
    this.#socket = socket;
    this.#visitor = visitor;
    this.#context = context;
    visitor.turnAway = (cause) => {
      this.#cutOff(cause);
      socket.destroy();
    };
    const sizes = this.#sizes;
    // aedes pulls with read(), which shows each chunk here before aedes gets it.
    client.conn.on('data', (chunk: Buffer) => {
      const before = sizes.small;
      const message = sizes.inspect(chunk);
      if (message) this.#cutOff({ reason: 'PacketTooLarge', message });
      else this.#slow(this.#allowance?.packets.spend(sizes.small - before), TOO_FAST);
    });
    // aedes would wait for the rest of whatever packet another protocol's first bytes happen to announce.
    client.conn.once('data', ([first]: Buffer) => first === CONNECT || this.#cutOff(NOT_MQTT));
    let early = 0;
    // On the socket itself, because a WebSocket gathers a whole message before it passes any on.
    const countEarly = ({ length }: Buffer): void => {
      if (this.connection && !this.#reply) socket.off('data', countEarly);
      else if ((early += length) > BROKER_LIMITS.unauthenticatedBytes) visitor.turnAway(TOO_EAGER);
    };
    socket.on('data', countEarly);
    // aedes counts only whole packets as life, and one may take longer than the keepalive to arrive.
    socket.on('data', () => client._keepaliveTimer?.refresh());
    client.conn.once('close', () => this.connection?.close(client._disconnected ? GOODBYE : CLOSED));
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
    const [socket, { address }] = [this.#socket, this.#visitor];
    const isSecure = socket instanceof TLSSocket;
    const certificate = isSecure ? socket.getPeerX509Certificate() : undefined;
    const isWaiting = (): boolean => !this.#client.closed;
    const attempt = { username: this.#username ?? '', password, certificate, isSecure, address, isWaiting };
    const outcome = await this.#context.authHooks.login(attempt);
    if ('reason' in outcome) {
      this.#refuse(outcome);
      return Object.assign(new Error(outcome.message), { returnCode: NOT_AUTHORIZED });
    }
    if ('payload' in outcome) this.#reply = outcome;
    if (this.#reply?.refusal) this.#report(this.#reply.refusal);
    const identity =
      'payload' in outcome ? { topicNamespace: outcome.topicNamespace, device: '', credential: '' } : outcome;
    this.#username = identity.device || undefined;
    if (identity.device && !(await this.#awaitAllowance(identity.device))) {
      // Only counted: a note in each device's status would add to the storm.
      this.#refused = true;
      this.#context.faults.count('TooManyArrivals');
      return Object.assign(new Error('too many devices are connecting'), { returnCode: UNAVAILABLE });
    }
    // Whatever id the client chose, aedes replaces no connection for it. That is for its virtual node to do.
    this.#client.id = String(++connections);
    const wasted = (bytes: number): void =>
      this.#slow(this.#allowance?.strayBytes.spend(bytes), TOO_WASTEFUL);
    this.connection = new AedesConnection(
      this.#client,
      identity,
      { socket, address, wasted, intake: new ReadThrottle(this.#client.conn, this.#sizes) },
      this.#context.faults,
    );
    return null;
  }

  maySubscribe({ topic }: Subscription): boolean {
    if (this.connection?.mayUse(topic, ['cmd'])) return true;
    this.#report(this.#wrongTopic('subscribe', topic));
    return false;
  }

  subscribed(subscriptions: Subscription[]): void {
    const { connection } = this;
    const granted = subscriptions.find(({ topic }) => connection?.mayUse(topic, ['cmd']));
    if (!connection || !granted || connection.subscribedQos !== undefined || this.#client.closed) return;
    connection.subscribedQos = granted.qos;
    connection.speaksJson = granted.topic === connection.topic('cmd', true);
    if (this.#reply) {
      connection.publish(this.#reply.payload);
      return connection.close(ANSWERED);
    }
    this.#visitor.leave();
    this.#allowance?.settle(this.#visitor);
    this.#context.authHooks.connected(connection);
  }

  /**
   * False refuses it, and a promise holds its acknowledgement back.
   * Delivering here, synchronously, keeps the order of the wire whatever the mix of QoS levels.
   */
  publish(packet: PublishPacket): boolean | Promise<void> {
    const [{ connection }, payload] = [this, packet.payload as Buffer];
    if (!connection?.mayUse(packet.topic, ['msg', 'status'])) {
      this.#cutOff(this.#wrongTopic('publish', packet.topic));
      return false;
    }
    packet.retain = false;
    const isJson = packet.topic === connection.topic('msg', true);
    if (this.#isResend(packet, isJson)) return true;
    if (this.#relaying || (isJson && connection.subscribedQos === undefined))
      return this.#relay(connection, payload);
    connection.deliver(payload);
    return true;
  }

  /** An acknowledgement that we were waiting for is part of a transfer, not of a flood. */
  acknowledged(): void {
    if (this.connection?.acknowledge()) this.#allowance?.packets.spend(-1);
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

  /** One at a time, to keep their order. */
  async #relay(connection: AedesConnection, payload: Buffer): Promise<void> {
    const resume = connection.pause();
    const turn = Promise.resolve(this.#relaying).then(async () => {
      const onlyPublishes = connection.subscribedQos === undefined;
      if (onlyPublishes && (await this.#context.authHooks.relay(connection, payload))) this.#visitor.leave();
      else connection.deliver(payload);
    });
    this.#relaying = turn;
    await turn;
    if (this.#relaying === turn) this.#relaying = undefined;
    resume();
  }

  #isResend(packet: PublishPacket, isJson: boolean): boolean {
    // [MQTT-4.3.3-2]. aedes would apply that only after this hook.
    if (packet.qos === 2 && this.#client._inboundInflight.has(packet.messageId)) return true;
    return packet.qos > 0 && this.#allowance?.resends.isRepeat(packet, isJson) === true;
  }

  /** A device that is being slowed must not get ahead by reconnecting. False if it must come back later. */
  async #awaitAllowance(device: string): Promise<boolean> {
    if (this.#client.closed) return true;
    const turnMs = this.#context.allowances.turnOf(device);
    if (turnMs === undefined) return false;
    const { allowance, release } = this.#context.allowances.hold(device);
    this.#allowance = allowance;
    this.#client.conn.once('close', () => {
      allowance.settle(this.#visitor);
      release();
    });
    allowance.admit(this.#visitor);
    // Once: an older connection that goes on sending must not keep this one out.
    const waitMs = Math.max(allowance.overdrawnMs, turnMs);
    if (waitMs > 0) await sleep(waitMs, undefined, { ref: false });
    return true;
  }

  #slow(waitMs: number | undefined, cause: Cause): void {
    if (!waitMs || !this.connection) return;
    this.#report(cause);
    setTimeout(this.connection.pause(), waitMs).unref();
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

  #refuse(cause: LoginFailure): void {
    this.#refused = true;
    this.#report(cause);
  }

  #report({ reason, message, ...refusal }: LoginFailure): void {
    const device = refusal.device || this.#username;
    // What is not a device's name may be a password in the wrong field.
    const sender = device && /^[a-z0-9-]+\/[a-z0-9.-]+$/.test(device) ? device : this.#visitor.address;
    this.#context.faults.report(reason, sender, message);
    if (device) this.#context.authHooks.refused(device, { reason, message });
  }

  #cutOff(cause: Cause): void {
    if (this.#client.closed) return;
    this.#refuse(cause);
    this.connection?.close(cause);
    this.#client.close();
  }
}
