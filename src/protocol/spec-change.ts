import { ProtocolError, type wire } from './envelope.ts';
import { hex, shortHash } from './pod-hashes.ts';

/** A stretch that two specs share is found if it is twice this long. */
const BLOCK = 128;
/** It travels as one packet, and the device holds it in memory. */
export const MAX_SPEC = 2 * 1024 * 1024;

const asBuffer = (bytes: Uint8Array): Buffer => Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);

/** A few bytes from all over a block, so that it is cheap at every position, and text seldom collides. */
function keyAt(bytes: Buffer, at: number): number {
  let key = 0;
  for (let offset = 0; offset < BLOCK; offset += BLOCK / 4)
    key = Math.imul(key ^ bytes.readInt32LE(at + offset), 0x01000193);
  return key >> 2;
}

/** The spec as a change to one that the device has. What they have in common is named, and not sent. */
export function changeFrom(current: Uint8Array, wanted: Uint8Array): wire.PodPutCmd.$Properties {
  const base = asBuffer(current);
  const spec = asBuffer(wanted);
  const blocks = new Map<number, number>();
  for (let at = base.length - BLOCK; at >= 0; at -= BLOCK) blocks.set(keyAt(base, at), at);
  const pieces: wire.PodPutCmd.Piece.$Properties[] = [];
  let covered = 0;
  for (let at = 0; at + BLOCK <= spec.length; at++) {
    let start = blocks.get(keyAt(spec, at));
    if (start === undefined) continue;
    let length = 0;
    while (at + length < spec.length && spec[at + length] === base[start + length]) length++;
    if (length < BLOCK) continue;
    while (at > covered && spec[at - 1] === base[start - 1]) {
      at--;
      start--;
      length++;
    }
    pieces.push({ bytes: spec.subarray(covered, at), start, length });
    covered = at + length;
    at = covered - 1;
  }
  return { baseHash: Buffer.from(shortHash(base), 'hex'), pieces, spec: spec.subarray(covered) };
}

/** The whole spec that a POD_PUT means. */
export function wholeSpec(
  put: wire.PodPutCmd,
  findBase: (hash: string) => Uint8Array | undefined,
): Uint8Array {
  if (put.baseHash.length === 0) return put.spec;
  const base = findBase(hex(put.baseHash));
  if (!base) throw new ProtocolError('the change is to a spec that the device does not hold');
  const parts = [
    ...put.pieces.flatMap(({ bytes, start, length }) => [bytes, base.subarray(start, start + length)]),
    put.spec,
  ];
  if (parts.reduce((sum, { length }) => sum + length, 0) > MAX_SPEC)
    throw new ProtocolError(`the pod is over ${MAX_SPEC} bytes`);
  return Buffer.concat(parts);
}
