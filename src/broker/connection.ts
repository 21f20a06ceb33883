import type { X509Certificate } from 'node:crypto';
import type { Cause } from '../formats/cause.ts';

/** `direct`: the device is connected to our own broker. `brokered`: to an external one, as we are. */
export type Transport = 'direct' | 'brokered';

/** Who is behind a connection. */
export interface Identity {
  /** `<namespace>/<name>` of the EdgeDevice. */
  device: string;
  topicNamespace: string;
  /** Names the secret that it logged in with, to be checked again later. An external broker does not tell us. */
  credential?: string;
  /** If it logged in with one. */
  certificate?: X509Certificate;
}

/** What a client has shown. All of it is unchecked, but that it holds the certificate's key. */
export interface Attempt {
  username: string;
  password: Buffer;
  certificate: X509Certificate | undefined;
  isSecure: boolean;
  address: string;
  /** False once the client has left. */
  isWaiting: () => boolean;
}

/** `device` is whom it concerns, if that is not the username. */
export type LoginFailure = Cause & { device?: string };

/** For a client that only asks something: it is sent the payload when it subscribes, and is then disconnected. */
export interface OneReply {
  topicNamespace: string;
  payload: Uint8Array;
  refusal?: LoginFailure;
}

/** Bytes from and to the device, with TLS and without TCP/IP. */
export interface Traffic {
  received: number;
  sent: number;
}

export interface ConnectionListener {
  /**
   * Messages come in the order that they were sent. One from before the connection opened may be on a topic of
   * another scheme. Must not throw.
   */
  message(payload: Uint8Array, topic: string): void;
  /** Called once, and last. */
  closed(cause: Cause): void;
}

/** A device's MQTT connection, as a dialect gets it. */
export interface Connection {
  readonly identity: Identity;
  readonly transport: Transport;
  readonly remoteAddress: string;
  readonly traffic: Traffic;
  readonly isOpen: boolean;
  /** Whether `onAcknowledged` means that the device has the payload, and not only a broker or our socket. */
  readonly confirmsArrival: boolean;
  /** The largest packet that may be sent through a broker that is not ours. */
  readonly maxPacketBytes?: number;
  /** Call before returning to the event loop. A later listener replaces it. */
  listen(listener: ConnectionListener): void;
  /** Never blocks or throws. `onAcknowledged` is not called if the connection ends first. */
  publish(topic: string, payload: Uint8Array, onAcknowledged?: () => void): void;
  /** Stops reading until the result is called, which stalls every stream of the device, and its pings. */
  pause(): () => void;
  /** So many of its bytes were of no use. A device that sends too many of those is read from more slowly. */
  readonly wasted: (bytes: number) => void;
  /** A call has had no answer. Where the device's own connection cannot be seen, that is the sign of its end. */
  unanswered?(): void;
  /** Reports `closed` at once, and lets what was published leave first. Safe to repeat. */
  close(cause: Cause): void;
}

export const GOODBYE: Cause = { reason: 'Goodbye', message: 'the device said goodbye' };
export const REPLACED: Cause = {
  reason: 'Replaced',
  message: 'a newer connection of the same device took over',
};
export const SHUTTING_DOWN: Cause = { reason: 'GatewayStopped', message: 'the gateway is shutting down' };
export const BROKER_LOST: Cause = {
  reason: 'BrokerLost',
  message: 'the gateway lost its connection to the broker',
};

export const CUT_OFF: Cause = {
  reason: 'GatewayCutOff',
  message: 'its replica of the gateway cannot reach the API server',
};
