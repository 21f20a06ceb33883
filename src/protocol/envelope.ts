import { motelet as wire } from '#wire';
import { sweepBuffers } from './buffer-sweeper.ts';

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
}

/** The peer broke a rule of the protocol. */
export class ProtocolError extends Error {}

/** protobufjs gives 64-bit fields as Long objects. Beyond 2^53 the result is approximate. */
export function toNumber(value: number | { toNumber(): number } | undefined): number {
  return typeof value === 'object' ? value.toNumber() : (value ?? 0);
}

export function encodeEnvelope(envelope: Partial<Envelope>): Uint8Array {
  return wire.Cmd.encode(envelope).finish();
}

export function decodeEnvelope(bytes: Uint8Array): Envelope {
  sweepBuffers(bytes.length);
  const { kind, sid, seq, complete, payload, credit } = decodeBody(wire.Cmd, bytes);
  const envelope = { kind, sid: toNumber(sid), seq: toNumber(seq), complete, payload, credit };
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

/** Cuts a body into envelopes of at most `size` payload bytes; an empty body gives one. */
export function slice(
  { kind, sid, payload }: Pick<Envelope, 'kind' | 'sid' | 'payload'>,
  size: number,
): Envelope[] {
  const count = Math.max(1, Math.ceil(payload.length / size));
  return Array.from({ length: count }, (_, seq) => ({
    kind,
    sid,
    seq,
    complete: seq === count - 1,
    payload: payload.subarray(seq * size, (seq + 1) * size),
    credit: 0,
  }));
}
