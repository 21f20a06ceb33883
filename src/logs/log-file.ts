import { EventEmitter, once } from 'node:events';
import { appendFileSync, renameSync } from 'node:fs';
import { Segment } from './segment.ts';

const READ_BYTES = 64 * 1024;

/**
 * The output of one run of a container: `path`, and `path.old` for what came before, so it is bounded
 * by two segments. A position counts from the oldest byte that it held when opened, and outlives rotation.
 */
export class LogFile {
  readonly #path: string;
  readonly #segmentBytes: number;
  readonly #changes = new EventEmitter().setMaxListeners(0);
  #older: Segment;
  #newer: Segment;
  #start = 0;
  #live: boolean;

  constructor(path: string, { segmentBytes = Infinity, live = false } = {}) {
    this.#path = path;
    this.#segmentBytes = segmentBytes;
    this.#live = live;
    this.#older = new Segment(`${path}.old`);
    this.#newer = new Segment(path);
  }

  /** Whether more may come. */
  get live(): boolean {
    return this.#live;
  }

  get start(): number {
    return this.#start;
  }

  get end(): number {
    return this.#boundary + this.#newer.size;
  }

  get bytesUsed(): number {
    return this.#older.bytesUsed + this.#newer.bytesUsed;
  }

  get #boundary(): number {
    return this.#start + this.#older.size;
  }

  append(bytes: Uint8Array, time = Date.now()): void {
    if (this.#newer.bytesUsed >= this.#segmentBytes) this.#rotate();
    appendFileSync(this.#path, bytes, { mode: 0o600 });
    this.#newer.grew(this.#newer.size + bytes.length, time);
    this.#changes.emit('change');
  }

  finish(): void {
    this.#live = false;
    this.#changes.emit('change');
  }

  /** Resolves when it has grown or finished. */
  async changed(signal: AbortSignal): Promise<void> {
    await once(this.#changes, 'change', { signal });
  }

  /** Some of the bytes from `position`, which must lie between `start` and `end`. */
  read(position: number, length = READ_BYTES): Buffer {
    const [segment, offset] = this.#locate(position);
    return offset < segment.size ? segment.read(offset, length) : Buffer.alloc(0);
  }

  timeAt(position: number): number {
    const [segment, offset] = this.#locate(position);
    return segment.timeAt(offset);
  }

  positionSince(time: number): number {
    const offset = this.#older.offsetSince(time);
    return offset < this.#older.size ? this.#start + offset : this.#boundary + this.#newer.offsetSince(time);
  }

  #locate(position: number): [Segment, number] {
    return position < this.#boundary
      ? [this.#older, position - this.#start]
      : [this.#newer, position - this.#boundary];
  }

  #rotate(): void {
    // A crash may have left the log without its times.
    appendFileSync(`${this.#path}.times`, '', { mode: 0o600 });
    renameSync(this.#path, this.#older.path);
    renameSync(`${this.#path}.times`, `${this.#older.path}.times`);
    this.#start = this.#boundary;
    this.#older = Object.assign(this.#newer, { path: this.#older.path });
    this.#newer = new Segment(this.#path);
  }
}
