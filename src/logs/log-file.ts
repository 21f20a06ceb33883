import { EventEmitter, once } from 'node:events';
import { appendFileSync, existsSync, readdirSync } from 'node:fs';
import { basename, dirname } from 'node:path';
import type { LogSource } from './read-log.ts';
import { Segment } from './segment.ts';

const READ_BYTES = 64 * 1024;

/**
 * The output of one run of a container, in segments: `path`, then `path.<position of its first byte>`.
 * Whoever writes it keeps the last two. That is either `append`, or another process and `refresh`.
 */
export class LogFile implements LogSource {
  readonly path: string;
  readonly #segmentBytes: number;
  readonly #changes = new EventEmitter().setMaxListeners(0);
  /** Oldest first, and never empty. */
  #segments: Segment[] = [];
  #live: boolean;

  constructor(path: string, { segmentBytes = Infinity, live = false } = {}) {
    this.path = path;
    this.#segmentBytes = segmentBytes;
    this.#live = live;
    this.#list();
  }

  get live(): boolean {
    return this.#live;
  }

  get start(): number {
    return this.#segments[0]?.start ?? 0;
  }

  get end(): number {
    return this.#newest.start + this.#newest.size;
  }

  get bytesUsed(): number {
    return this.#segments.reduce((sum, { bytesUsed }) => sum + bytesUsed, 0);
  }

  get #newest(): Segment {
    return this.#segments.at(-1) as Segment;
  }

  append(bytes: Uint8Array, time = Date.now()): void {
    if (this.#newest.bytesUsed >= this.#segmentBytes) {
      this.#segments.push(new Segment(`${this.path}.${this.end}`, this.end));
      while (this.#segments.length > 2) this.#segments.shift()?.remove();
    }
    appendFileSync(this.#newest.path, bytes, { mode: 0o600 });
    try {
      this.#newest.grew(this.#newest.size + bytes.length, time);
    } finally {
      this.#changes.emit('change');
    }
  }

  /** Takes in what another process has written and removed. */
  refresh(): void {
    const { end } = this;
    this.#list();
    for (const segment of this.#segments) segment.catchUp();
    if (this.end !== end) this.#changes.emit('change');
  }

  finish(): void {
    this.#live = false;
    this.#changes.emit('change');
  }

  async changed(signal: AbortSignal): Promise<void> {
    await once(this.#changes, 'change', { signal });
  }

  /** If the writer has just removed that part, it gives nothing, and `start` has moved past it. */
  read(position: number, length = READ_BYTES): Buffer {
    const segment = this.#holding(position);
    try {
      return segment.read(position - segment.start, length);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'ENOENT') throw error;
      this.#list();
      return Buffer.alloc(0);
    }
  }

  timeAt(position: number): number {
    const segment = this.#holding(position);
    return segment.timeAt(position - segment.start);
  }

  positionSince(time: number): number {
    const segment = this.#segments.find((each) => each.offsetSince(time) < each.size);
    return segment ? segment.start + segment.offsetSince(time) : this.end;
  }

  #holding(position: number): Segment {
    return this.#segments.findLast(({ start }) => start <= position) ?? this.#newest;
  }

  #list(): void {
    const [directory, name] = [dirname(this.path), basename(this.path)];
    const suffixes = (existsSync(directory) ? readdirSync(directory) : [])
      .filter((file) => file.startsWith(name))
      .map((file) => file.slice(name.length))
      .filter((suffix) => /^(\.\d+)?$/.test(suffix));
    const found = (suffixes.length > 0 ? suffixes : ['']).map((suffix) => {
      const path = this.path + suffix;
      return (
        this.#segments.find((known) => known.path === path) ?? new Segment(path, Number(suffix.slice(1)))
      );
    });
    this.#segments = found.sort((a, b) => a.start - b.start);
  }
}
