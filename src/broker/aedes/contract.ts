// This folder is the only code that knows aedes, its private parts included. The rest of the broker sees these types.
// test/unit/aedes-contract.test.ts fails if a new aedes changes what the folder relies on.

export interface ConnectRequest {
  username: string | undefined;
  keepaliveSeconds: number;
  protocolVersion: number;
  /** It may be empty. */
  clientId: string;
  /** Its topic is unchecked. */
  will: Publication | undefined;
}

/** The CONNACK return codes that we give [MQTT-3.2.2.3]. */
export const RETURN_CODES = { accepted: 0, serverUnavailable: 3, notAuthorized: 5 };
export type LoginResult = keyof typeof RETURN_CODES;

export interface Subscription {
  topic: string;
  qos: number;
}

export interface Publication {
  topic: string;
  payload: Buffer;
  qos: number;
  retain: boolean;
}

export interface InboundPublish extends Publication {
  /** Its Remaining Length [MQTT-2.2.3]. */
  length: number;
  dup: boolean;
  messageId: number | undefined;
  /** It has QoS 2 and the id of a message that has not been released, so it repeats that one [MQTT-4.3.3-2]. */
  isUnreleased: boolean;
}

/** `transport` is an error of the stream below, and `protocol` is a breach of MQTT. */
export type FailureKind = 'keepalive' | 'transport' | 'protocol';

/**
 * One client of the broker. Its session is always clean. aedes keeps no subscription, will or retained message for it,
 * and no id that another shares. It is sent only what `publish` and `forward` are given, whatever it subscribes to.
 */
export interface ConnectedClient {
  readonly isClosed: boolean;
  /** It has sent DISCONNECT. */
  readonly hasDisconnected: boolean;
  /**
   * Writes to this client alone, in the order of the calls, and buffers without limit. `onWritten` is called once,
   * when the stream has taken the packet or has closed. It is not the PUBACK.
   */
  publish(topic: string, payload: Buffer, qos: 0 | 1, onWritten: () => void): void;
  /** The same, for any QoS and with the retain flag. Nothing is ever sent again. */
  forward(message: Publication, onWritten: () => void): void;
  /** Reads nothing more from it until the result is called. Pauses may overlap. */
  pause(): () => void;
  /** Drops what has not been written. Safe to repeat. */
  close(): void;
}

/** Decides on one client's packets, and hears of them in the order of the wire. No method may throw or reject. */
export interface PacketHandler {
  /** Before `authenticate`, and also for a version of MQTT that is then refused without it. */
  connect(request: ConnectRequest): void;
  /** No later packet is handled until this resolves. */
  authenticate(password: Buffer): Promise<LoginResult>;
  maySubscribe(topic: string, qos: number): boolean;
  /** With what was granted, straight after `maySubscribe` has been asked of all in that packet. */
  subscribed(subscriptions: Subscription[]): void;
  /** Only for an UNSUBSCRIBE, not for the end of the connection. */
  unsubscribed(topics: string[]): void;
  /** False ends the connection. A promise holds the acknowledgement back. */
  publish(packet: InboundPublish): boolean | Promise<void>;
  /** For each PUBACK, whether or not one was due. */
  acknowledged(): void;
  /** Asked when a PUBLISH above `packetBytes` begins. The packets just before it may not have been handled yet. */
  maySendLargePacket(): boolean;
  /** So many packets under 4 KiB have begun in the bytes that are about to be parsed. */
  smallPacketsRead(count: number): void;
  /** The bytes that are about to be parsed must not be, and the handler is to close the client. */
  unacceptable(reason: 'PacketTooLarge' | 'MalformedPacket', message: string): void;
  /** The connection ends after this, if it has not already. */
  failed(kind: FailureKind, error: NodeJS.ErrnoException): void;
  /** Called once. It is graceful if the client sent DISCONNECT. */
  closed(isGraceful: boolean): void;
}

/** The largest packets that a client may send. */
export interface PacketLimits {
  connectPacketBytes: number;
  packetBytes: number;
  largePacketBytes: number;
}
