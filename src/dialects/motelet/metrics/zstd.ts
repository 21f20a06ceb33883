import { Decompress } from 'fzstd';
import { ProtocolError } from '../../../protocol/envelope.ts';

const MAGIC = 0xfd2fb528;
const MAX_WINDOW = 32 * 1024 * 1024;
const BLOCK_BYTES = 128 * 1024;
const RUN_LENGTH_BLOCK = 1;

export function isZstd(bytes: Buffer): boolean {
  return bytes.length >= 4 && bytes.readUInt32LE() === MAGIC;
}

/** Decompresses one frame. Its headers (RFC 8878) are checked first, because fzstd allocates what they ask. */
export function unzstd(frame: Buffer, maxBytes: number): Buffer {
  const { window, headerBytes, checksumBytes } = readHeader(frame);
  if (window > MAX_WINDOW) throw new ProtocolError('the zstd window is too large');
  let end = headerBytes;
  for (let blocks = 1, isLast = false; !isLast; blocks++) {
    if (blocks > maxBytes / BLOCK_BYTES) throw new ProtocolError(`it unpacks to more than ${maxBytes} bytes`);
    const header = frame.readUIntLE(end, 3);
    if (header >> 3 > BLOCK_BYTES) throw new ProtocolError('a zstd block is too large');
    isLast = (header & 1) === 1;
    end += 3 + (((header >> 1) & 3) === RUN_LENGTH_BLOCK ? 1 : header >> 3);
  }
  const pieces: Uint8Array[] = [];
  new Decompress((piece) => pieces.push(piece)).push(frame.subarray(0, end + checksumBytes), true);
  return Buffer.concat(pieces);
}

function readHeader(frame: Buffer): { window: number; headerBytes: number; checksumBytes: number } {
  const flags = frame.readUInt8(4);
  const isOneSegment = (flags & 0x20) !== 0;
  const sizeBytes = [Number(isOneSegment), 2, 4, 8][flags >> 6] ?? 0;
  const sizeAt = 5 + Number(!isOneSegment) + ([0, 1, 2, 4][flags & 3] ?? 0);
  const contentSize = frame
    .subarray(sizeAt, sizeAt + sizeBytes)
    .reduceRight((sum, byte) => sum * 256 + byte, 0);
  const stated = frame.readUInt8(5);
  const window = isOneSegment ? contentSize : 2 ** (10 + (stated >> 3)) * (1 + (stated & 7) / 8);
  return { window, headerBytes: sizeAt + sizeBytes, checksumBytes: flags & 4 };
}
