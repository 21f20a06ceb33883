import { motelet as wire } from '#wire';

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

/** The other side broke a rule of the protocol. */
export class ProtocolError extends Error {}

/** protobufjs gives 64-bit fields as Long objects. Beyond 2^53 the result is approximate. */
export function toNumber(value: number | { toNumber(): number } | undefined): number {
  return typeof value === 'object' ? value.toNumber() : (value ?? 0);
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

export function decodeBody<Body>(type: { decode(bytes: Uint8Array): Body }, bytes: Uint8Array): Body {
  try {
    return type.decode(bytes);
  } catch (cause) {
    throw new ProtocolError(`undecodable protobuf: ${(cause as Error).message}`, { cause });
  }
}

export function encodeBody<Body>(
  type: { encode(body: Body): { finish(): Uint8Array } },
  body: NoInfer<Body>,
): Uint8Array {
  return type.encode(body).finish();
}
