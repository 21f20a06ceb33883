import type { Cause } from '../formats/cause.ts';
import type { Connection } from './connection.ts';

export interface SpaceMessage {
  readonly topic: string;
  /** It may be a view of a larger buffer, so copy what is kept. */
  readonly payload: Buffer;
  /** The broker has published it for a client that was lost. */
  readonly isWill?: boolean;
}

/** Hears of all the space's clients, in the order of events. No method may throw. */
export interface SpaceListener {
  /** Before anything else of that client. */
  joined(will: SpaceMessage | undefined): void;
  /** After the SUBACK. The retained messages that match have been sent, or wait for a client that reads slowly. */
  subscribed(filter: string): void;
  /** What a client has published, whether or not anybody subscribes. */
  message(message: SpaceMessage): void;
  /** A client with no will is gone without a DISCONNECT, and one that came later is here: it may be the same device. */
  superseded(): void;
  /** Its last client has left. The space stays open, and a later client joins it, until `close` is called. */
  emptied(cause: Cause): void;
  /** Called once, and last. */
  closed(cause: Cause): void;
}

/**
 * The private topics of one login, with all its clients on this replica. They may use any topic, and hear one another
 * and the gateway. Nothing passes to or from another login. `traffic` is that of all its clients, `pause` stops them
 * all, and `close` disconnects them all and publishes no will. The login's next client then opens another space.
 */
export interface TopicSpace extends Pick<
  Connection,
  'identity' | 'transport' | 'remoteAddress' | 'traffic' | 'isOpen' | 'pause' | 'close'
> {
  /** Call before returning to the event loop. Nothing has happened in the space until then. */
  listen(listener: SpaceListener): void;
  /** Whether a client that is connected subscribes to it. */
  hasSubscriber(topic: string): boolean;
  /** To those who subscribe now, once each. Never blocks or throws. The listener does not hear it. */
  publish(topic: string, payload: Buffer, retain: boolean): void;
  /** Retained messages outlast a space, for as long as its device is this replica's. */
  retained(topic: string): SpaceMessage | undefined;
}
