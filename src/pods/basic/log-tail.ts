import { NEWLINE } from '../../logs/log-source.ts';
import { lossMark } from '../../logs/loss-mark.ts';
import type { LogCopy } from './log-copy.ts';

/** 4 KiB, and the byte that tells whether those begin with a line. */
export const TAIL_BYTES = 4097;
/** Output that follows this closely shares a time, which bounds the number of pieces. */
const TIME_STEP_MS = 1000;
const CAUSE = 'when the gateway crashed or had no room for it';

interface Piece {
  time: number;
  bytes: Buffer;
}

/** The last bytes of a log, with their times. */
export class LogTail {
  #pieces: Piece[] = [];

  static from(encoded: NonNullable<LogCopy['tail']>): LogTail {
    const tail = new LogTail();
    for (const [time, bytes] of encoded) tail.append(Buffer.from(bytes, 'base64'), time);
    return tail;
  }

  get pieces(): readonly Piece[] {
    return this.#pieces;
  }

  get bytes(): Buffer {
    return Buffer.concat(this.#pieces.map(({ bytes }) => bytes));
  }

  get length(): number {
    return this.#pieces.reduce((sum, { bytes }) => sum + bytes.length, 0);
  }

  append(bytes: Uint8Array, time = Date.now()): void {
    const last = this.#pieces.at(-1);
    const kept = bytes.subarray(-TAIL_BYTES);
    if (last && time - last.time < TIME_STEP_MS) last.bytes = Buffer.concat([last.bytes, kept]);
    else this.#pieces.push({ time, bytes: Buffer.from(kept) });
    this.#keepLast(TAIL_BYTES);
  }

  /** Cuts it to what a log lacks that is so many bytes behind. If that leaves a gap, it returns the mark for it. */
  cutFor(behind: number): string | undefined {
    const { bytes } = this;
    this.#keepLast(behind);
    if (behind <= bytes.length) return undefined;
    const wholeLines = bytes.length - bytes.indexOf(NEWLINE) - 1;
    // The end of one long line is better than nothing.
    const isCut = wholeLines === 0 || wholeLines === bytes.length;
    if (!isCut) this.#keepLast(wholeLines);
    return lossMark(behind - this.length, isCut ? `${CAUSE}; the next line may lack its start` : CAUSE);
  }

  encode(): NonNullable<LogCopy['tail']> {
    return this.#pieces.map(({ time, bytes }) => [time, bytes.toString('base64')]);
  }

  #keepLast(length: number): void {
    let excess = this.length - length;
    while (excess > 0) {
      const first = this.#pieces[0] as Piece;
      const dropped = Math.min(excess, first.bytes.length);
      first.bytes = first.bytes.subarray(dropped);
      if (first.bytes.length === 0) this.#pieces.shift();
      excess -= dropped;
    }
  }
}
