import { motelet as wire } from '#wire';
import { decodeBody, ProtocolError, toNumber } from './protobuf.ts';

// One import for all who read or write the wire.
export * from './protobuf.ts';
export { wire };
export const CmdKind = wire.Cmd.Kind;
export type CmdKind = wire.Cmd.Kind;
export const MsgKind = wire.Msg.Kind;
export type MsgKind = wire.Msg.Kind;
export const ErrorKind = wire.ErrorMsg.Kind;
export type ErrorKind = wire.ErrorMsg.Kind;

export const NO_BYTES: Uint8Array = Buffer.alloc(0);

/** A Cmd or a Msg; they share one layout. A decoded payload aliases the packet that carried it. */
export interface Envelope {
  kind: number;
  sid: number;
  seq: number;
  complete: boolean;
  payload: Uint8Array;
  credit: number;
  /** By the device's uptime: when a Msg was sent, or when a Cmd expires. */
  timeMs?: number;
  uploadSid?: number;
}

export function encodeEnvelope(envelope: Partial<Envelope>): Uint8Array {
  const { timeMs } = envelope;
  return wire.Cmd.encode(timeMs ? { ...envelope, expiresAtMs: timeMs } : envelope).finish();
}

export function decodeEnvelope(bytes: Uint8Array): Envelope {
  const { kind, sid, seq, complete, payload, credit, expiresAtMs, uploadSid } = decodeBody(wire.Cmd, bytes);
  const envelope: Envelope = { kind, sid: toNumber(sid), seq: toNumber(seq), complete, payload, credit };
  if (toNumber(expiresAtMs) > 0) envelope.timeMs = toNumber(expiresAtMs);
  if (toNumber(uploadSid) > 0) envelope.uploadSid = toNumber(uploadSid);
  if (!Number.isSafeInteger(envelope.sid) || !Number.isSafeInteger(envelope.seq)) {
    throw new ProtocolError('sid and seq must be below 2^53');
  }
  return envelope;
}
