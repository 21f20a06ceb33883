import type { LogCopy, TailGap } from './log-copy.ts';

/** 4 KiB, and the byte that tells whether those begin with a line. */
export const TAIL_BYTES = 4097;
/** Output that follows this closely shares a time, which bounds the number of pieces. */
const TIME_STEP_MS = 1000;
/** What stands for a gap among the bytes. */
const GAP = Buffer.from('\n');

interface Piece {
  time: number;
  bytes: Buffer;
  gap?: TailGap;
}

/** The last bytes of a log, with their times. */
export class LogTail {
  #pieces: Piece[] = [];

  static from(encoded: NonNullable<LogCopy['tail']>): LogTail {
    const tail = new LogTail();
    for (const [time, piece] of encoded) {
      if (typeof piece === 'string') tail.append(Buffer.from(piece, 'base64'), time);
      else tail.lose(piece, time);
    }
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
    if (last && !last.gap && time - last.time < TIME_STEP_MS) last.bytes = Buffer.concat([last.bytes, kept]);
    else this.#pieces.push({ time, bytes: Buffer.from(kept) });
    this.keepLast(TAIL_BYTES);
  }

  /** Returns how much longer that has made it. As in a log, a gap that follows another is part of it. */
  lose(gap: TailGap, time = Date.now()): number {
    const last = this.#pieces.at(-1);
    if (last?.gap) {
      last.gap = { ...gap, messages: last.gap.messages + gap.messages };
      return 0;
    }
    this.#pieces.push({ time, bytes: GAP, gap });
    this.keepLast(TAIL_BYTES);
    return GAP.length;
  }

  encode(): NonNullable<LogCopy['tail']> {
    return this.#pieces.map(({ time, bytes, gap }) => [time, gap ?? bytes.toString('base64')]);
  }

  keepLast(length: number): void {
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
