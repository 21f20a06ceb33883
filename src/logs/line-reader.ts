import { afterFirstNewline, readRange } from './lines.ts';
import { GAP_CAUSES, NEWLINE, type Gap, type LogSource } from './log-source.ts';
import { lossMark } from './loss-mark.ts';

const READ_BYTES = 64 * 1024;
const ROTATED = 'when the log was rotated';

export interface Range {
  /** Below the log's start, reading begins with a mark. */
  from: number;
  /** By default wherever the log ends at the time. */
  to?: number;
  timestamps?: boolean;
}

const bytesIn = (gaps: readonly Gap[]): number => gaps.reduce((sum, { bytes }) => sum + bytes, 0);
const stamp = (time: number): string => new Date(time).toISOString().replace('Z', '000000Z ');

/** Reads a log in whole lines. Where output is missing, it leaves out the lines that were cut and gives a mark. */
export class LineReader {
  readonly #log: LogSource;
  readonly #to: number;
  readonly #timestamps: boolean;
  #position: number;
  #isMidLine = false;
  /** The gaps before this position have been dealt with. */
  #gapsFrom: number;
  /** How many of the gaps' bytes have been. */
  #gapBytes: number;
  /** The position of a gap that was marked while it could still grow. */
  #openGap: number | undefined;

  constructor(log: LogSource, { from, to = Infinity, timestamps = false }: Range) {
    this.#log = log;
    this.#to = to;
    this.#timestamps = timestamps;
    this.#position = from;
    this.#gapsFrom = from;
    this.#gapBytes = bytesIn(log.gaps.filter(({ position }) => position < from));
  }

  /** Whether the last that it gave was an unfinished line. */
  get isMidLine(): boolean {
    return this.#isMidLine;
  }

  get isAtEnd(): boolean {
    return this.#position >= this.#end;
  }

  get #end(): number {
    return Math.min(this.#to, this.#log.end);
  }

  /** Undefined if there is nothing yet. It begins a line that has no end yet only `withUnfinished`. */
  next(withUnfinished: boolean): Buffer | undefined {
    const log = this.#log;
    if (this.#position < log.start) return this.#skip(log.start, log.startsWithLine, withUnfinished);
    const gap = log.gaps.find(({ position }) => position >= this.#gapsFrom && position <= this.#end);
    const bytes = this.#readUpTo(gap?.position ?? this.#end);
    if (this.#position < log.start) return this.next(withUnfinished);
    const whole = bytes.lastIndexOf(NEWLINE) + 1;
    if (whole > 0) return this.#take(bytes.subarray(0, whole));
    if (gap) return this.#skip(gap.position, false, withUnfinished);
    return bytes.length > 0 && (withUnfinished || this.#isMidLine) ? this.#take(bytes) : undefined;
  }

  /** A line that is longer than one read comes in one piece too: the log may drop its end at any moment. */
  #readUpTo(limit: number): Buffer {
    const from = this.#position;
    const bytes = readRange(this.#log, from, Math.min(limit, from + READ_BYTES));
    if (bytes.length < READ_BYTES || bytes.includes(NEWLINE)) return bytes;
    return readRange(this.#log, from, afterFirstNewline(this.#log, from + READ_BYTES, limit) ?? limit);
  }

  #take(bytes: Buffer): Buffer {
    const text = this.#timestamps ? this.#withTimes(bytes) : bytes;
    this.#position += bytes.length;
    this.#isMidLine = bytes.at(-1) !== NEWLINE;
    return text;
  }

  #withTimes(bytes: Buffer): Buffer {
    const pieces: Buffer[] = [];
    for (let at = 0; at < bytes.length;) {
      const next = bytes.indexOf(NEWLINE, at) + 1 || bytes.length;
      if (at > 0 || !this.#isMidLine) pieces.push(Buffer.from(stamp(this.#log.timeAt(this.#position + at))));
      pieces.push(bytes.subarray(at, next));
      at = next;
    }
    return Buffer.concat(pieces);
  }

  /** Moves on to the first whole line after a break in the log, and gives the mark for all before it. */
  #skip(breakAt: number, isLineStart: boolean, withUnfinished: boolean): Buffer | undefined {
    const log = this.#log;
    const { to, isCut } = this.#resumption(breakAt, isLineStart);
    if (breakAt < log.start) return this.next(withUnfinished);
    if (isCut && !withUnfinished) return undefined;
    const isOpen = log.live && to === log.end && log.gaps.at(-1)?.position === to;
    const isMarked = this.#openGap === to;
    if (isOpen && isMarked) return undefined;
    const gapBytes = bytesIn(log.gaps.filter(({ position }) => position <= to));
    const bytes = to - this.#position + gapBytes - this.#gapBytes;
    const mark = isMarked && bytes === 0 ? undefined : this.#mark(to, bytes, isCut);
    this.#position = to;
    this.#isMidLine = false;
    this.#gapBytes = gapBytes;
    this.#gapsFrom = isOpen ? to : to + 1;
    this.#openGap = isOpen ? to : undefined;
    return mark ?? this.next(withUnfinished);
  }

  /** `isCut` says that all the rest is one line without its start. That is shown, or a progress bar would hide a whole log. */
  #resumption(at: number, isLineStart: boolean): { to: number; isCut: boolean } {
    const { gaps } = this.#log;
    if (gaps.find(({ position }) => position === at)?.endsLine ?? isLineStart)
      return { to: at, isCut: false };
    const next = gaps.find(({ position }) => position > at && position <= this.#end);
    const lineStart = afterFirstNewline(this.#log, at, next?.position ?? this.#end);
    if (lineStart !== undefined) return this.#resumption(lineStart, true);
    return next ? this.#resumption(next.position, false) : { to: at, isCut: at < this.#end };
  }

  #mark(to: number, bytes: number, isCut: boolean): Buffer {
    const log = this.#log;
    const gaps = log.gaps.filter(({ position }) => position >= this.#gapsFrom && position <= to);
    const isRotated = this.#position < log.start;
    const isExact = gaps.every((gap) => gap.isExact);
    const isUnknown = !isExact && !isRotated && bytesIn(gaps) === 0;
    const causes = new Set([...(isRotated ? [ROTATED] : []), ...gaps.map(({ cause }) => GAP_CAUSES[cause])]);
    const messages = gaps.reduce((sum, gap) => sum + (gap.messages ?? 0), 0);
    const count = messages > 0 ? ` (${messages} message${messages === 1 ? '' : 's'})` : '';
    const cause = [...causes].join(' and ') + count + (isCut ? '; the next line may lack its start' : '');
    const time = this.#timestamps ? stamp(log.timeAt(to) || Date.now()) : '';
    const mark = lossMark(isUnknown ? undefined : bytes, cause, { isExact });
    return Buffer.from(`${this.#isMidLine ? '\n' : ''}${time}${mark}`);
  }
}
