import protobuf from 'protobufjs/minimal.js';
import { sweepBuffers } from './buffer-sweeper.ts';
import { encodeEnvelope, type Envelope } from './envelope.ts';

export const MAX_CHUNK = 256 * 1024;
const SLAB_BYTES = 2 * MAX_CHUNK + 1024;
/** Below this a buffer of its own costs little. */
const POOLED_FROM = 8 * 1024;
const MAX_SPARE = 8;
/** Field 11, length-delimited. */
const PAYLOAD_TAG = (11 << 3) | 2;

const spare: Buffer[] = [];

/** An envelope whose payload is still in the pieces in which it was read. */
export interface Chunk {
  header: Partial<Envelope>;
  pieces: Uint8Array[];
}

export function sizeOf(pieces: Uint8Array[]): number {
  return pieces.reduce((sum, { length }) => sum + length, 0);
}

/**
 * Encodes one connection's chunks, each with a single copy, into buffers that are used again. Buffers
 * that wait for an acknowledgement grow old, and old ones pile up because they are costly to collect.
 */
export class PacketPool {
  #slab: { buffer: Buffer; filled: number; packets: number } | undefined;

  /** The bytes are valid until `release`. */
  pack({ header, pieces }: Chunk): { bytes: Uint8Array; release: () => void } {
    const size = sizeOf(pieces);
    sweepBuffers(size);
    const length = size > 0 ? [protobuf.Writer.create().uint32(PAYLOAD_TAG).uint32(size).finish()] : [];
    const parts = [encodeEnvelope(header), ...length, ...pieces];
    if (size < POOLED_FROM) return { bytes: Buffer.concat(parts), release() {} };
    if (!this.#slab || this.#slab.filled + sizeOf(parts) > SLAB_BYTES) {
      this.#slab = { buffer: spare.pop() ?? Buffer.allocUnsafeSlow(SLAB_BYTES), filled: 0, packets: 0 };
    }
    const slab = this.#slab;
    const start = slab.filled;
    for (const part of parts) {
      slab.buffer.set(part, slab.filled);
      slab.filled += part.length;
    }
    slab.packets++;
    const release = (): void => {
      if (--slab.packets > 0) return;
      if (this.#slab === slab) this.#slab = undefined;
      if (spare.length < MAX_SPARE) spare.push(slab.buffer);
    };
    return { bytes: slab.buffer.subarray(start, slab.filled), release };
  }
}
