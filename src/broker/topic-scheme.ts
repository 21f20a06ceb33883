import type { Identity } from './connection.ts';

export interface Message {
  topic: string;
  payload: Uint8Array;
}

/** A device has connected, has disconnected gracefully, or has been lost. */
export type PresenceSign = 'online' | 'offline' | 'will';

/**
 * All that the brokers know of a dialect: its topics, and what counts as presence. No method may throw.
 *
 * A client that has logged in may use the topics of any scheme, until it opens a connection in one: by its birth
 * message if the scheme has `isBirth`, or else by a subscription. If several schemes would take that packet, the first
 * has it. From then on, the client may use only that scheme's topics. Nothing passes from one client to another, so
 * topics need not differ between devices.
 */
export interface TopicScheme {
  /** False fails the subscription. */
  maySubscribe(identity: Identity, filter: string): boolean;
  /** False ends the connection. */
  mayPublish(identity: Identity, topic: string): boolean;
  /** Completes "its topics are", for a device that has used a wrong one. */
  describe(identity: Identity): string;
  /** Whether it has the form of some device's topic, so that a client which may not use it has made a typo. */
  resembles?(topic: string): boolean;
  /** Asked of what a client publishes until it has opened a connection. The message is also delivered. */
  isBirth?(identity: Identity, message: Message): boolean;
  /** Whether a client that never opens a connection may publish here for another client of the same device. */
  isRelayed?(identity: Identity, topic: string): boolean;
  /** How many messages back one that is sent again must be recognised, if that is more than usual. */
  resendWindow?(identity: Identity, topic: string): number | undefined;
  /** Absent if its devices cannot be reached through an external broker. */
  readonly brokered?: BrokeredTopics;
}

/**
 * An external broker does not show who is connected, so a topic must name its device, and any live message but
 * `offline` or `will` opens a connection.
 */
export interface BrokeredTopics {
  /** What the gateway subscribes to for one device. */
  filters(topicNamespace: string): string[];
  /** Undefined for a topic of another scheme. */
  namespaceOf(topic: string): string | undefined;
  /** Harmless questions that make a silent device answer. They are repeated until it does. */
  probes(topicNamespace: string): Message[];
  /** Undefined for any other message. A sign is not delivered. */
  presenceIn(message: Message): PresenceSign | undefined;
}
