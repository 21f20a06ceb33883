import type { Connection, Identity, Traffic, Transport } from '../../broker/connection.ts';
import type { Cause } from '../../formats/cause.ts';
import { CmdKind, decodeEnvelope, encodeEnvelope } from '../../protocol/envelope.ts';
import type { Dialect, DialectContext } from '../dialect.ts';
import type { Encoding, EnvelopeConnection, EnvelopeListener } from './channel/envelope-connection.ts';
import { moteletTopics, PROBE_SID, topicOf } from './channel/topics.ts';
import { MoteletSession } from './session.ts';

/** More than a chunk's envelope and packet id take. */
const ENVELOPE_BYTES = 40;

export const PROTOBUF: Encoding = {
  topicPrefix: '',
  isForScripts: false,
  encodeCommand: encodeEnvelope,
  decodeMessage: decodeEnvelope,
  chunkFitting: (payloadBytes) => payloadBytes - ENVELOPE_BYTES,
};

/** Its payloads are envelopes already, so only the topic is added. */
class ProtobufConnection implements EnvelopeConnection {
  readonly encoding = PROTOBUF;
  readonly identity: Identity;
  readonly transport: Transport;
  readonly remoteAddress: string;
  readonly wasted: Connection['wasted'];
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
    this.identity = connection.identity;
    this.transport = connection.transport;
    this.remoteAddress = connection.remoteAddress;
    this.wasted = connection.wasted;
  }

  get isOpen(): boolean {
    return this.#connection.isOpen;
  }

  get confirmsArrival(): boolean {
    return this.#connection.confirmsArrival;
  }

  get maxPacketBytes(): number | undefined {
    return this.#connection.maxPacketBytes;
  }

  get traffic(): Traffic {
    return this.#connection.traffic;
  }

  listen(listener: EnvelopeListener): void {
    this.#connection.listen(listener);
  }

  publish(envelope: Uint8Array, onAcknowledged?: () => void): void {
    this.#connection.publish(
      topicOf(PROTOBUF, this.identity.topicNamespace, 'cmd'),
      envelope,
      onAcknowledged,
    );
  }

  pause(): () => void {
    return this.#connection.pause();
  }

  unanswered(): void {
    this.#connection.unanswered?.();
  }

  close(cause: Cause): void {
    this.#connection.close(cause);
  }
}

/** Motelet's protocol in protobuf, as our agent, the C client and arhat speak it. */
export function protobufDialect({ faults }: Pick<DialectContext, 'faults'>): Dialect {
  const probe = encodeEnvelope({ kind: CmdKind.NODE_INFO_GET, sid: PROBE_SID, complete: true });
  return {
    topics: moteletTopics(PROTOBUF, probe),
    open: (connection) => new MoteletSession(new ProtobufConnection(connection), faults),
  };
}
