import { createHash } from 'node:crypto';

/** A command or a reply that is longer than this goes in slices. */
export const WHOLE_BYTES = 4096;
/** The most that a slice holds, however fast the link. */
export const MAX_SLICE_BYTES = 16 * 1024;
/** The most that a gateway has under way to one device, in all its uploads. */
export const MAX_UPLOAD_BYTES = 4 * 1024 * 1024;

/** Names a block of an upload, in hex. */
export function blockHash(bytes: Uint8Array): string {
  return createHash('sha256').update(bytes).digest().toString('hex', 0, 16);
}
