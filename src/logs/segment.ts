import { appendFileSync, closeSync, openSync, readFileSync, readSync, statSync, truncateSync } from 'node:fs';

const RECORD_BYTES = 12;
/** Output that follows this closely shares a time, which keeps the index small. */
const TIME_STEP_MS = 5;

/**
 * One file of a log, holding the bytes exactly as written, and beside it `<file>.times`: for each
 * burst of output its offset (uint32) and its time in milliseconds (float64), both little-endian.
 */
export class Segment {
  path: string;
  size: number;
  readonly #offsets: number[] = [];
  readonly #times: number[] = [];
  /** Mended at the next write, so that reading changes nothing. */
  #indexIsDamaged: boolean;

  constructor(path: string) {
    this.path = path;
    this.size = this.sizeOnDisk();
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

  sizeOnDisk(): number {
    return statSync(this.path, { throwIfNoEntry: false })?.size ?? 0;
  }

  /** Notes that the file has grown to `size`, by bytes that were written at `time`. */
  grew(size: number, time: number): void {
    const offset = this.size;
    this.size = size;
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
    return this.#times[low] ?? 0;
  }

  /** The offset of the first byte written at or after `time`; the size if there is none. */
  offsetSince(time: number): number {
    return this.#offsets[this.#times.findIndex((each) => each >= time)] ?? this.size;
  }
}
