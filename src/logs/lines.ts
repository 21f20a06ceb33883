import { NEWLINE, type LogSource } from './log-source.ts';

const SCAN_BYTES = 16 * 1024;

/** It is shorter than asked only where the log ends, or has just been dropped. */
export function readRange(log: LogSource, from: number, to: number): Buffer {
  const pieces: Buffer[] = [];
  for (let at = from, piece; at < to && (piece = log.read(at, to - at)).length > 0; at += piece.length)
    pieces.push(piece);
  return pieces.length === 1 ? (pieces[0] as Buffer) : Buffer.concat(pieces);
}

/** The position after the first newline in the range. */
export function afterFirstNewline(log: LogSource, from: number, to: number): number | undefined {
  for (let at = from; at < to; at += SCAN_BYTES) {
    const found = readRange(log, at, Math.min(to, at + SCAN_BYTES)).indexOf(NEWLINE);
    if (found >= 0) return at + found + 1;
  }
  return undefined;
}

/** The position after the newline that is the `count`th from the end of the range. */
export function afterLastNewline(log: LogSource, from: number, to: number, count = 1): number | undefined {
  let wanted = count;
  for (let end = to; end > from; end -= SCAN_BYTES) {
    const start = Math.max(from, end - SCAN_BYTES);
    const bytes = readRange(log, start, end);
    for (let at = bytes.length - 1; at >= 0; at--) {
      if (bytes[at] === NEWLINE && --wanted === 0) return start + at + 1;
    }
  }
  return undefined;
}
