import { createHash } from 'node:crypto';

/** Of an encoded PodSpec or PodReport, in hex. */
export function shortHash(bytes: Uint8Array): string {
  return createHash('sha256').update(bytes).digest('hex').slice(0, 16);
}

/** Stands for a whole set of reports, given their hashes. */
export function digestOf(hashes: Iterable<string>): string {
  return shortHash(Buffer.from([...hashes].sort().join(''), 'hex'));
}

export function hex(bytes: Uint8Array | undefined): string {
  return Buffer.from(bytes ?? []).toString('hex');
}
