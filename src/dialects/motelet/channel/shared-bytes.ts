import { createHash } from 'node:crypto';
import { blockHash } from '../../../protocol/blocks.ts';
import { takeBytes } from '../../../protocol/stream-writer.ts';

const BLOCK_BYTES = { min: 2048, max: 16 * 1024 };
/** Past its least size, a block ends at one byte in 4,096. */
const CUT_MASK = 0xfff00000;
/** The same in every gateway, so that another can resume an upload. */
const GEAR = Int32Array.from({ length: 256 }, (_, byte) =>
  createHash('sha256').update(Buffer.of(byte)).digest().readInt32LE(),
);

export interface Block {
  readonly hash: string;
  readonly bytes: Uint8Array;
}

const known = new Map<string, WeakRef<Block>>();
const forgetting = new FinalizationRegistry<string>((hash) => {
  if (!known.get(hash)?.deref()) known.delete(hash);
});

function intern(bytes: Uint8Array): Block {
  const hash = blockHash(bytes);
  const held = known.get(hash)?.deref();
  if (held) return held;
  // A copy, or it would keep alive all that it was cut from.
  const block = { hash, bytes: new Uint8Array(bytes) };
  known.set(hash, new WeakRef(block));
  forgetting.register(block, hash);
  return block;
}

/** The last 32 bytes decide, so the same content is cut in the same places wherever it stands. */
function endOfBlock(bytes: Uint8Array, start: number): number {
  const last = Math.min(bytes.length, start + BLOCK_BYTES.max);
  for (let at = start + BLOCK_BYTES.min - 32, rolling = 0; at < last; at++) {
    rolling = ((rolling << 1) + (GEAR[bytes[at] as number] as number)) | 0;
    if ((rolling & CUT_MASK) === 0 && at >= start + BLOCK_BYTES.min) return at + 1;
  }
  return last;
}

/** Bytes as blocks that the process holds once, such as those of a ConfigMap in a thousand pods' specs. */
export class SharedBytes {
  readonly blocks: Block[] = [];
  readonly length: number;

  constructor(bytes: Uint8Array) {
    this.length = bytes.length;
    for (let start = 0, end; start < bytes.length; start = end) {
      end = endOfBlock(bytes, start);
      this.blocks.push(intern(bytes.subarray(start, end)));
    }
  }

  /** A copy of that stretch. */
  subarray(start: number, end: number): Uint8Array {
    const pieces = this.blocks.map(({ bytes }) => bytes);
    takeBytes(pieces, start);
    return Buffer.concat(takeBytes(pieces, end - start));
  }

  /** How many of its bytes the other has too. */
  overlapWith(other: SharedBytes): number {
    const theirs = new Set(other.blocks);
    return this.blocks.reduce((sum, block) => sum + (theirs.has(block) ? block.bytes.length : 0), 0);
  }
}

/** The bytes in one piece, which is a copy of shared ones. */
export function joined(bytes: Uint8Array | SharedBytes): Uint8Array {
  return bytes instanceof SharedBytes ? bytes.subarray(0, bytes.length) : bytes;
}
