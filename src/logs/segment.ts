import {
  appendFileSync,
  closeSync,
  openSync,
  readFileSync,
  readSync,
  rmSync,
  statSync,
  truncateSync,
} from 'node:fs';

const RECORD_BYTES = 12;
/** Output that follows this closely shares a time, which keeps the index small. */
const TIME_STEP_MS = 5;

/**
 * One file of a log, holding the bytes exactly as written, and beside it `<file>.times`: for each
 * burst of output its offset (uint32) and its time in milliseconds (float64), both little-endian.
 */
export class Segment {
  readonly path: string;
  /** The position of its first byte in the whole log. */
  readonly start: number;
  size: number;
  readonly #offsets: number[] = [];
  readonly #times: number[] = [];
  /** The time of bytes that were there before the first that has one. */
  readonly #foundAt: number;
  /** Mended at the next write, so that reading changes nothing. */
  #indexIsDamaged: boolean;

  constructor(path: string, start: number) {
    this.path = path;
    this.start = start;
    const { size = 0, mtimeMs = 0 } = statSync(path, { throwIfNoEntry: false }) ?? {};
    this.size = size;
    this.#foundAt = mtimeMs;
    const index = statSync(`${path}.times`, { throwIfNoEntry: false })
      ? readFileSync(`${path}.times`)
      : Buffer.alloc(0);
    for (let at = 0; at + RECORD_BYTES <= index.length; at += RECORD_BYTES) {
      const [offset, time] = [index.readUInt32LE(at), index.readDoubleLE(at + 4)];
      // A power cut may leave anything at the end of a file, and times for bytes that were lost.
      if (!(time > 0 && time < 8e15 && offset < this.size)) break;
      this.#offsets.push(offset);
      this.#times.push(time);
    }
    this.#indexIsDamaged = index.length !== this.#times.length * RECORD_BYTES;
  }

  get bytesUsed(): number {
    return this.size + this.#times.length * RECORD_BYTES;
  }

  /** Takes in what another process has appended. */
  catchUp(): void {
    const { size = 0, mtimeMs = 0 } = statSync(this.path, { throwIfNoEntry: false }) ?? {};
    try {
      if (this.size > 0 && this.#times.length === 0) this.#note(0, this.#foundAt);
      if (size > this.size) this.grew(size, mtimeMs);
    } catch {
      // The disk is full, and the times are still held here.
    }
  }

  remove(): void {
    for (const file of [this.path, `${this.path}.times`]) rmSync(file, { force: true });
  }

  /** Notes that the file has grown to `size`, by bytes that were written at `time`. */
  grew(size: number, time: number): void {
    const offset = this.size;
    this.size = size;
    this.#note(offset, time);
  }

  #note(offset: number, time: number): void {
    if (this.#indexIsDamaged) truncateSync(`${this.path}.times`, this.#times.length * RECORD_BYTES);
    this.#indexIsDamaged = false;
    if (Math.abs(time - (this.#times.at(-1) ?? 0)) < TIME_STEP_MS) return;
    this.#offsets.push(offset);
    this.#times.push(time);
    const record = Buffer.alloc(RECORD_BYTES);
    record.writeUInt32LE(offset % 2 ** 32);
    record.writeDoubleLE(time, 4);
    appendFileSync(`${this.path}.times`, record, { mode: 0o600 });
  }

  read(offset: number, length: number): Buffer {
    if (offset < 0 || offset >= this.size) return Buffer.alloc(0);
    const bytes = Buffer.allocUnsafe(Math.min(length, this.size - offset));
    const file = openSync(this.path, 'r');
    try {
      return bytes.subarray(0, readSync(file, bytes, 0, bytes.length, offset));
    } finally {
      closeSync(file);
    }
  }

  timeAt(offset: number): number {
    let [low, high] = [0, this.#offsets.length];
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
