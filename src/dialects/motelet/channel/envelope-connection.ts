import type { Connection } from '../../../broker/connection.ts';
import type { Cause } from '../../../formats/cause.ts';
import type { Envelope } from '../../../protocol/envelope.ts';

/** How Motelet's envelopes are written: in protobuf, or in JSON. */
export interface Encoding {
  /** What its topics have between the namespace and their last level. */
  readonly topicPrefix: string;
  /** Its devices may be scripts, which answer nothing while they run a command, and cannot slice a status. */
  readonly isForScripts: boolean;
  encodeCommand(envelope: Envelope): Uint8Array;
  /** Throws if it is not one. */
  decodeMessage(payload: Uint8Array): Pick<Envelope, 'kind' | 'payload'>;
  /** The most bytes of a stream that are sure to fit in an MQTT payload of this size. */
  chunkFitting(payloadBytes: number): number;
}

export interface EnvelopeListener {
  /** Envelopes come in the order that they were sent. Must not throw. */
  message(envelope: Uint8Array): void;
  /** Instead of `message`, for a payload that is known to be no envelope. */
  unreadable?(payload: Uint8Array, why: string): void;
  /** Called once, and last. */
  closed(cause: Cause): void;
}

/** A connection as the channel sees it: without topics, and carrying protobuf envelopes whatever the device speaks. */
export interface EnvelopeConnection extends Omit<Connection, 'listen' | 'publish'> {
  readonly encoding: Encoding;
  listen(listener: EnvelopeListener): void;
  publish(envelope: Uint8Array, onAcknowledged?: () => void): void;
  /** Called once, when the session has begun its handshake. */
  started?(): void;
  /** Whether the device leaves numbering that stream's envelopes to us. Such numbers mean nothing to another gateway. */
  numbers?(sid: number): boolean;
}
