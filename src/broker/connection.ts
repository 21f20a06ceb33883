/** Why a connection ended or a login was refused. `reason` is one word; `message` is for an operator. */
export interface Cause {
  reason: string;
  message: string;
}

/** Who logged in. `credential` names the secret that was used, so that it can be checked again later. */
export interface Identity {
  /** `<namespace>/<name>` of the EdgeDevice. */
  device: string;
  topicNamespace: string;
  credential: string;
}

/** Bytes from and to the device, with TLS and without TCP/IP. */
export interface Traffic {
  received: number;
  sent: number;
}

export interface ConnectionListener {
  /** Payloads come in the order that they were sent. Must not throw. */
  message(payload: Uint8Array): void;
  /** Called once, and last. */
  closed(cause: Cause): void;
}

/** A device that has logged in and subscribed to its commands. */
export interface Connection {
  readonly identity: Identity;
  readonly remoteAddress: string;
  readonly traffic: Traffic;
  /** Call once, before returning to the event loop. */
  listen(listener: ConnectionListener): void;
  /** Never blocks or throws. `onAcknowledged` is not called if the connection ends first. */
  publish(payload: Uint8Array, onAcknowledged?: () => void): void;
  /** Stops and restarts reading, which stalls every stream of the device, and its pings. */
  pause(): void;
  resume(): void;
  /** Reports `closed` at once, and lets what was published leave first. Safe to repeat. */
  close(cause: Cause): void;
}

/** The broker's view of the rest of the gateway. */
export interface Gatekeeper {
  /** Decides on a login. Must not reject. */
  login(username: string, password: Buffer): Promise<Identity | Cause>;
  /** Hears of every refusal; `username` is unchecked, and may name no device. */
  refused(username: string, cause: Cause): void;
  connected(connection: Connection): void;
}

export const GOODBYE: Cause = { reason: 'Goodbye', message: 'the device said goodbye' };
