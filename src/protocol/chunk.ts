import protobuf from 'protobufjs/minimal.js';
import { encodeEnvelope, type Envelope } from './envelope.ts';

export const MAX_CHUNK = 256 * 1024;
/** Field 11, length-delimited. */
const PAYLOAD_TAG = (11 << 3) | 2;

/** An envelope whose payload is still in the pieces in which it was read. */
export interface Chunk {
  header: Partial<Envelope>;
  pieces: Uint8Array[];
}

export function sizeOf(pieces: Uint8Array[]): number {
  return pieces.reduce((sum, { length }) => sum + length, 0);
}

/** The payload is appended as the last field, so that it is copied only once. */
export function encodeChunk({ header, pieces }: Chunk): Uint8Array {
  const size = sizeOf(pieces);
  if (size === 0) return encodeEnvelope(header);
  const prefix = protobuf.Writer.create().uint32(PAYLOAD_TAG).uint32(size).finish();
  return Buffer.concat([encodeEnvelope(header), prefix, ...pieces]);
}
