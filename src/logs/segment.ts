import {
  appendFileSync,
  closeSync,
  existsSync,
  openSync,
  readFileSync,
  readSync,
  rmSync,
  statSync,
  truncateSync,
  writeFileSync,
  writeSync,
} from 'node:fs';
import { NEWLINE } from './log-source.ts';

const RECORD_BYTES = 12;
/** Output that follows this closely shares a time, which keeps the index small. */
const TIME_STEP_MS = 5;

/**
 * One file of a log, holding the bytes exactly as written, and beside it `<file>.times`: for each
 * burst of output its offset (uint32) and its time in milliseconds (float64), both little-endian.
 * An empty `<file>.line` says that a later segment begins with a line, which shows once the one before it is gone.
 */
export class Segment {
  readonly path: string;
  /** The position of its first byte in the whole log. */
  readonly start: number;
  readonly startsWithLine: boolean;
  size: number;
  readonly #offsets: number[] = [];
  readonly #times: number[] = [];
  #storedTimes: number;
  /** The time of bytes that were there before the first that has one. */
  readonly #foundAt: number;
  /** Fixed at the next write, so that reading changes nothing. */
  #indexIsDamaged: boolean;
  #pinned: { fd: number; holders: number } | undefined;

  constructor(path: string, start: number) {
    this.path = path;
    this.start = start;
    this.startsWithLine = start === 0 || existsSync(`${path}.line`);
    const { size = 0, mtimeMs = 0 } = statSync(path, { throwIfNoEntry: false }) ?? {};
    this.size = size;
    this.#foundAt = mtimeMs;
    const index = statSync(`${path}.times`, { throwIfNoEntry: false })
      ? readFileSync(`${path}.times`)
      : Buffer.alloc(0);
    for (let at = 0; at + RECORD_BYTES <= index.length; at += RECORD_BYTES) {
      const offset = index.readUInt32LE(at);
      const time = index.readDoubleLE(at + 4);
      // A power cut may leave anything at the end of a file, and times for bytes that were lost.
      if (!(time > 0 && time < 8e15 && offset < this.size)) break;
      this.#offsets.push(offset);
      this.#times.push(time);
    }
    this.#storedTimes = this.#times.length;
    this.#indexIsDamaged = index.length !== this.#times.length * RECORD_BYTES;
  }

  get bytesUsed(): number {
    return this.size + this.#times.length * RECORD_BYTES;
  }

  /** Takes in what another process has appended. */
  catchUp(): void {
    const { size = 0, mtimeMs = 0 } = statSync(this.path, { throwIfNoEntry: false }) ?? {};
    if (this.size > 0 && this.#times.length === 0) this.#note(0, this.#foundAt);
    if (size > this.size) this.#grew(size, mtimeMs);
  }

  /** If it throws, `size` includes the part that was written. */
  append(bytes: Uint8Array, time: number): void {
    const file = openSync(this.path, 'a', 0o600);
    let written = 0;
    try {
      while (written < bytes.length) written += writeSync(file, bytes, written);
    } finally {
      if (written > 0) this.#grew(this.size + written, time);
      closeSync(file);
    }
  }

  /** The segment that follows this one in the log at `logPath`. */
  next(logPath: string): Segment {
    const start = this.start + this.size;
    try {
      if (this.read(this.size - 1, 1)[0] === NEWLINE)
        writeFileSync(`${logPath}.${start}.line`, '', { mode: 0o600 });
    } catch {
      // Its first line then counts as cut.
    }
    return new Segment(`${logPath}.${start}`, start);
  }

  /** Keeps it readable, even once it is removed, until the result is called. */
  hold(): () => void {
    if (this.size === 0) return () => {};
    const pinned = (this.#pinned ??= { fd: openSync(this.path, 'r'), holders: 0 });
    pinned.holders++;
    return () => {
      if (--pinned.holders > 0) return;
      this.#pinned = undefined;
      closeSync(pinned.fd);
    };
  }

  remove(): void {
    for (const suffix of ['', '.times', '.line']) rmSync(this.path + suffix, { force: true });
  }

  /** Notes that the file has grown to `size`, by bytes that were written at `time`. */
  #grew(size: number, time: number): void {
    const offset = this.size;
    this.size = size;
    this.#note(offset, time);
  }

  #note(offset: number, time: number): void {
    if (Math.abs(time - (this.#times.at(-1) ?? 0)) >= TIME_STEP_MS) {
      this.#offsets.push(offset);
      this.#times.push(time);
    }
    try {
      this.#storeTimes();
    } catch {
      // The disk is full. The times are still in memory, and the next write tries again.
      this.#indexIsDamaged = true;
    }
  }

  #storeTimes(): void {
    const index = `${this.path}.times`;
    if (this.#indexIsDamaged && existsSync(index)) truncateSync(index, this.#storedTimes * RECORD_BYTES);
    this.#indexIsDamaged = false;
    for (; this.#storedTimes < this.#times.length; this.#storedTimes++) {
      const record = Buffer.alloc(RECORD_BYTES);
      record.writeUInt32LE((this.#offsets[this.#storedTimes] ?? 0) % 2 ** 32);
      record.writeDoubleLE(this.#times[this.#storedTimes] ?? 0, 4);
      appendFileSync(index, record, { mode: 0o600 });
    }
  }

  read(offset: number, length: number): Buffer {
    if (offset < 0 || offset >= this.size) return Buffer.alloc(0);
    const bytes = Buffer.allocUnsafe(Math.min(length, this.size - offset));
    const file = this.#pinned?.fd ?? openSync(this.path, 'r');
    try {
      return bytes.subarray(0, readSync(file, bytes, 0, bytes.length, offset));
    } finally {
      if (!this.#pinned) closeSync(file);
    }
  }

  timeAt(offset: number): number {
    let low = 0;
    let high = this.#offsets.length;
    while (high - low > 1) {
      const middle = (low + high) >>> 1;
      if ((this.#offsets[middle] ?? 0) <= offset) low = middle;
      else high = middle;
    }
    return this.#times[low] ?? this.#foundAt;
  }

  /** The offset of the first byte written at or after `time`; the size if there is none. */
  offsetSince(time: number): number {
    if (this.#times.length === 0 && this.#foundAt >= time) return 0;
    return this.#offsets[this.#times.findIndex((each) => each >= time)] ?? this.size;
  }
}
