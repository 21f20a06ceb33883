import type { Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { TLSSocket } from 'node:tls';
import type { Faults } from '../../telemetry/faults.ts';
import type {
  ConnectedClient,
  ConnectRequest,
  FailureKind,
  InboundPublish,
  LoginResult,
  PacketHandler,
  Subscription,
} from '../aedes/contract.ts';
import { EmbeddedConnection } from '../embedded-connection.ts';
import type { RateLimiter, RateLimiters } from '../rate-limiters.ts';
import { GOODBYE, type OneReply, type LoginFailure } from '../connection.ts';
import { BROKER_LIMITS } from '../limits.ts';
import { TOO_SLOW, type PendingConnection } from '../pending-connections.ts';
import type { Cause } from '../../formats/cause.ts';
import { Membership, type MembershipContext, type MembershipHandler } from '../spaces/membership.ts';
import type { TopicScheme } from '../topic-scheme.ts';

const TCP_KEEPALIVE_MS = 120_000;
const CLOSED: Cause = { reason: 'ConnectionLost', message: 'the connection closed without a DISCONNECT' };
const FRAME_TOO_LARGE: Cause = {
  reason: 'PacketTooLarge',
  message: `a WebSocket message is larger than the limit of ${BROKER_LIMITS.webSocketMessageBytes} bytes`,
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
const TOO_BULKY: Cause = {
  reason: 'ByteRate',
  message: `it is slowed to the limit of ${BROKER_LIMITS.spaceRate.perSecond} bytes a second`,
};
const TOO_LARGE: Cause = {
  reason: 'PacketTooLarge',
  message: `a packet is larger than the limit of ${BROKER_LIMITS.packetBytes} bytes`,
};
const UNSUBSCRIBED: Cause = { reason: 'Unsubscribed', message: 'the device unsubscribed from its commands' };
const ANSWERED: Cause = { reason: 'Answered', message: 'it has had its answer' };

export interface HandlerContext extends MembershipContext {
  faults: Faults;
  rateLimiters: RateLimiters;
}

/** One socket's way from accept through login to its end: who it is, what it may do, and how fast. */
export class ClientHandler implements PacketHandler, MembershipHandler {
  connection: EmbeddedConnection | undefined;
  readonly #client: ConnectedClient;
  readonly #socket: Socket;
  readonly #pending: PendingConnection;
  readonly #context: HandlerContext;
  /** Only a device has one; all others are limited to the bytes before a login. */
  #rateLimiter: RateLimiter | undefined;
  #releaseRateLimiter: (() => void) | undefined;
  #reply: OneReply | undefined;
  /** The one in which it has opened its connection. */
  #scheme: TopicScheme | undefined;
  /** From the login of a device, until it uses a native topic. */
  #membership: Membership | undefined;
  /** Until the login is decided. */
  #request: ConnectRequest | undefined;
  #username: string | undefined;
  /** The failure that follows a refusal is no second fault. */
  #refused = false;
  /** The last of its messages that are on their way to another connection of the device. */
  #relaying: Promise<void> | undefined;

  constructor(client: ConnectedClient, socket: Socket, pending: PendingConnection, context: HandlerContext) {
    this.#client = client;
    this.#socket = socket;
    this.#pending = pending;
    this.#context = context;
    pending.reject = (cause) => {
      this.disconnect((cause === TOO_SLOW && this.#membership?.hint) || cause);
      socket.destroy();
    };
    let early = 0;
    // On the socket itself, because a WebSocket gathers a whole message before it passes any on.
    const countEarly = ({ length }: Buffer): void => {
      if (this.connection && !this.#reply) socket.off('data', countEarly);
      else if ((early += length) > BROKER_LIMITS.unauthenticatedBytes) pending.reject(TOO_EAGER);
    };
    socket.on('data', countEarly);
  }

  connect(request: ConnectRequest): void {
    const { username, keepaliveSeconds, protocolVersion } = request;
    this.#request = request;
    this.#username = username;
    if (!keepaliveSeconds) this.#socket.setKeepAlive(true, TCP_KEEPALIVE_MS);
    if (protocolVersion === 5) {
      this.#refuse({
        reason: 'UnsupportedProtocol',
        message: 'MQTT 5 is not served; connect with MQTT 3.1.1',
      });
    }
  }

  async authenticate(password: Buffer): Promise<LoginResult> {
    const socket = this.#socket;
    const { address } = this.#pending;
    const isSecure = socket instanceof TLSSocket;
    const certificate = isSecure ? socket.getPeerX509Certificate() : undefined;
    const isWaiting = (): boolean => !this.#client.isClosed;
    const attempt = { username: this.#username ?? '', password, certificate, isSecure, address, isWaiting };
    const outcome = await this.#context.authHooks.login(attempt);
    if ('reason' in outcome) {
      this.#refuse(outcome);
      return 'notAuthorized';
    }
    if ('payload' in outcome) this.#reply = outcome;
    if (this.#reply?.refusal) this.report(this.#reply.refusal);
    const identity = 'payload' in outcome ? { topicNamespace: outcome.topicNamespace, device: '' } : outcome;
    this.#username = identity.device || undefined;
    if (identity.device && !(await this.#awaitRateLimiter(identity.device))) {
      // Only counted: a note in each device's status would add to the storm.
      this.#refused = true;
      this.#context.faults.count('TooManyArrivals');
      return 'serverUnavailable';
    }
    const wasted = (bytes: number): void =>
      this.#throttle(this.#rateLimiter?.strayBytes.spend(bytes), TOO_WASTEFUL);
    this.connection = new EmbeddedConnection(
      this.#client,
      identity,
      { socket, address, wasted },
      this.#context.faults,
    );
    return this.#beginMembership(this.connection);
  }

  maySubscribe(topic: string, qos: number): boolean {
    if (this.#isNativeFilter(topic)) return true;
    if (this.#membership) return this.#membership.maySubscribe({ topic, qos });
    this.report(this.wrongTopic('subscribe', topic));
    return false;
  }

  subscribed(subscriptions: Subscription[]): void {
    const { connection } = this;
    if (subscriptions.some(({ topic }) => this.#isNativeFilter(topic))) this.#endMembership();
    if (this.#membership) return connection?.isOpen ? this.#membership.subscribed(subscriptions) : undefined;
    for (const { topic, qos } of subscriptions) {
      if (!connection || this.#client.isClosed) return;
      const schemes = this.#schemes.filter((each) => each.maySubscribe(connection.identity, topic));
      if (schemes.length > 0) connection.subscribedQos = Math.min(connection.subscribedQos ?? qos, qos);
      const opening = this.#scheme ? undefined : schemes.find((each) => !each.isBirth);
      if (!opening) continue;
      if (!this.#reply) this.#open(connection, opening);
      else {
        connection.publish(topic, this.#reply.payload);
        connection.close(ANSWERED);
      }
    }
  }

  /** A connection that a subscription has opened ends with it. */
  unsubscribed(topics: string[]): void {
    const { connection } = this;
    const scheme = this.#scheme;
    this.#membership?.unsubscribed(topics);
    if (!connection || !scheme || scheme.isBirth) return;
    if (topics.some((topic) => scheme.maySubscribe(connection.identity, topic)))
      connection.close(UNSUBSCRIBED);
  }

  publish(packet: InboundPublish): boolean | Promise<void> {
    const { connection } = this;
    const { topic } = packet;
    if (this.#membership?.isStock) return this.#publishInSpace(this.#membership, packet);
    const schemes = this.#schemes.filter((each) => connection && each.mayPublish(connection.identity, topic));
    if (this.#membership && schemes.length === 0) return this.#publishInSpace(this.#membership, packet);
    this.#endMembership();
    // Its header may have been let through for a space.
    if (packet.length <= BROKER_LIMITS.packetBytes) return this.#publishNatively(packet, schemes);
    this.disconnect(TOO_LARGE);
    return false;
  }

  maySendLargePacket(): boolean {
    return this.#membership?.maySendLargePackets ?? false;
  }

  #publishInSpace(membership: Membership, packet: InboundPublish): boolean {
    const rateLimiter = this.#rateLimiter as RateLimiter;
    this.#throttle(rateLimiter.spaceBytes.spend(packet.length), TOO_BULKY);
    return membership.publish(packet, rateLimiter);
  }

  /** `schemes` are those that have its topic. */
  #publishNatively(packet: InboundPublish, schemes: TopicScheme[]): boolean | Promise<void> {
    const { connection } = this;
    const { topic, payload } = packet;
    const [scheme] = schemes;
    if (!connection || !scheme) {
      this.disconnect(this.wrongTopic('publish', topic));
      return false;
    }
    const { identity } = connection;
    if (this.#isResend(packet, scheme.resendWindow?.(identity, topic))) return true;
    const isRelayed = !this.#scheme && scheme.isRelayed?.(identity, topic);
    if (this.#relaying || isRelayed) return this.#relay(connection, packet, scheme);
    const opening = this.#scheme ? undefined : schemes.find((each) => each.isBirth?.(identity, packet));
    if (opening) this.#open(connection, opening);
    connection.deliver(topic, payload);
    return true;
  }

  /** An acknowledgement that we were waiting for is part of a transfer, not of a flood. */
  acknowledged(): void {
    if (this.connection?.acknowledge()) this.#rateLimiter?.packets.spend(-1);
  }

  smallPacketsRead(count: number): void {
    this.spendPackets(count);
  }

  spendPackets(count: number): void {
    this.#throttle(this.#rateLimiter?.packets.spend(count), TOO_FAST);
  }

  unacceptable(reason: string, message: string): void {
    this.disconnect({ reason, message });
  }

  failed(kind: FailureKind, error: NodeJS.ErrnoException): void {
    // The errors of ws are about what was sent.
    const isLostLink = kind === 'transport' && !error.code?.startsWith('WS_ERR_');
    if (kind === 'keepalive') {
      this.connection?.close({ reason: 'KeepaliveTimeout', message: 'the device stopped sending pings' });
    } else if (error.code === 'WS_ERR_UNSUPPORTED_MESSAGE_LENGTH') {
      this.disconnect(FRAME_TOO_LARGE);
    } else if (isLostLink || this.#refused || this.connection?.isOpen === false) {
      this.connection?.close(this.#client.hasDisconnected ? GOODBYE : CLOSED);
    } else {
      this.disconnect({
        reason: 'MalformedPacket',
        message: `not valid MQTT: ${error.message.slice(0, 100)}`,
      });
    }
  }

  closed(isGraceful: boolean): void {
    this.connection?.close(isGraceful ? GOODBYE : CLOSED);
    this.#membership?.end();
    this.#rateLimiter?.settle(this.#pending);
    this.#releaseRateLimiter?.();
  }

  /** Those whose topics it may use. A client that only asks something is no device, and has no birth. */
  get #schemes(): readonly TopicScheme[] {
    if (this.#scheme) return [this.#scheme];
    const { schemes } = this.#context;
    return this.#reply ? schemes.filter((each) => !each.isBirth) : schemes;
  }

  #isNativeFilter(filter: string): boolean {
    const identity = this.#membership?.isNamed ? undefined : this.connection?.identity;
    return identity !== undefined && this.#schemes.some((scheme) => scheme.maySubscribe(identity, filter));
  }

  #beginMembership(connection: EmbeddedConnection): LoginResult {
    const client = this.#client;
    const request = this.#request;
    this.#request = undefined;
    if (!request || !this.#rateLimiter || client.isClosed) return 'accepted';
    this.#membership = new Membership({ client, connection, handler: this, request }, this.#context);
    const refusal = this.#membership.begin();
    if (!refusal) return 'accepted';
    this.#refuse(refusal);
    return 'serverUnavailable';
  }

  /** It has used a native topic, so it is a native client that has yet to subscribe, whatever it was taken for. */
  #endMembership(): void {
    if (this.#membership?.end()) this.#rateLimiter?.admit(this.#pending);
    this.#membership = undefined;
  }

  settle(): void {
    this.#pending.settle();
    this.#rateLimiter?.settle(this.#pending);
  }

  #open(connection: EmbeddedConnection, scheme: TopicScheme): void {
    this.#scheme = scheme;
    this.settle();
    this.#context.authHooks.connected(connection, scheme);
  }

  /** One at a time, to keep their order. */
  async #relay(
    connection: EmbeddedConnection,
    { topic, payload }: InboundPublish,
    scheme: TopicScheme,
  ): Promise<void> {
    const resume = connection.pause();
    const relayed = Promise.resolve(this.#relaying).then(async () => {
      if (!this.#scheme && (await this.#context.authHooks.relay(connection, payload, scheme)))
        this.#pending.settle();
      else connection.deliver(topic, payload);
    });
    this.#relaying = relayed;
    await relayed;
    if (this.#relaying === relayed) this.#relaying = undefined;
    resume();
  }

  #isResend(packet: InboundPublish, window: number | undefined): boolean {
    if (packet.isUnreleased) return true;
    return packet.qos > 0 && this.#rateLimiter?.resends.isRepeat(packet, window) === true;
  }

  /** A device that is being slowed must not get ahead by reconnecting. False if it must come back later. */
  async #awaitRateLimiter(device: string): Promise<boolean> {
    if (this.#client.isClosed) return true;
    const delayMs = this.#context.rateLimiters.loginDelayMs(device);
    if (delayMs === undefined) return false;
    const { rateLimiter, release } = this.#context.rateLimiters.acquire(device);
    this.#rateLimiter = rateLimiter;
    this.#releaseRateLimiter = release;
    rateLimiter.admit(this.#pending);
    // Once: an older connection that goes on sending must not keep this one out.
    const waitMs = Math.max(rateLimiter.waitMs, delayMs);
    if (waitMs > 0) await sleep(waitMs, undefined, { ref: false });
    return true;
  }

  #throttle(waitMs: number | undefined, cause: Cause): void {
    if (!waitMs || !this.connection) return;
    this.report(cause);
    setTimeout(this.connection.pause(), waitMs).unref();
  }

  wrongTopic(verb: string, topic: string): Cause {
    const identity = this.connection?.identity;
    const own = identity ? `its topics are ${this.#schemes[0]?.describe(identity)}` : 'log in first';
    return {
      reason: 'WrongTopic',
      message: `may not ${verb} to ${JSON.stringify(topic.slice(0, 100))}; ${own}`,
    };
  }

  #refuse(cause: LoginFailure): void {
    this.#refused = true;
    this.report(cause);
  }

  report({ reason, message, ...refusal }: LoginFailure): void {
    const device = refusal.device || this.#username;
    // What is not a device's name may be a password in the wrong field.
    const sender = device && /^[a-z0-9-]+\/[a-z0-9.-]+$/.test(device) ? device : this.#pending.address;
    this.#context.faults.report(reason, sender, message);
    if (device) this.#context.authHooks.refused(device, { reason, message });
  }

  disconnect(cause: Cause): void {
    if (this.#client.isClosed) return;
    this.#refuse(cause);
    this.connection?.close(cause);
    this.#client.close();
  }
}
