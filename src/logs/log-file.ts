import { EventEmitter, once } from 'node:events';
import { existsSync, readdirSync } from 'node:fs';
import { basename, dirname } from 'node:path';
import { GapFiles } from './gap-files.ts';
import { NEWLINE, type Gap, type LogSource } from './log-source.ts';
import { Segment } from './segment.ts';

const READ_BYTES = 64 * 1024;
/** Each is a file, and a device can cause one with every message. */
const SEGMENT_GAPS = 256;

function unlessMissing(error: unknown): void {
  if ((error as NodeJS.ErrnoException).code !== 'ENOENT') throw error;
}

/**
 * The output of one run of a container, in segments: `path`, then `path.<position of its first byte>`.
 * Whoever writes it keeps the last two. That is either `append`, or another process and `refresh`.
 */
export class LogFile implements LogSource {
  readonly path: string;
  readonly #segmentBytes: number;
  readonly #changes = new EventEmitter().setMaxListeners(0);
  /** Oldest first, and never empty. */
  #segments: Segment[];
  #gaps: GapFiles;
  #live: boolean;

  /** `copyOf` is for `snapshot`. */
  constructor(path: string, options: { segmentBytes?: number; live?: boolean; copyOf?: LogFile } = {}) {
    const { segmentBytes = Infinity, live = false, copyOf } = options;
    this.path = path;
    this.#segmentBytes = segmentBytes;
    this.#live = live;
    this.#segments = copyOf ? [...copyOf.#segments] : [];
    this.#gaps = copyOf ? copyOf.#gaps.copy() : new GapFiles(path);
    if (copyOf) return;
    this.#list();
    this.#gaps.load(this.#suffixes());
  }

  get live(): boolean {
    return this.#live;
  }

  get start(): number {
    return this.#segments[0]?.start ?? 0;
  }

  get startsWithLine(): boolean {
    return this.#segments[0]?.startsWithLine ?? true;
  }

  get end(): number {
    return this.#newest.start + this.#newest.size;
  }

  get gaps(): readonly Gap[] {
    return this.#gaps.all;
  }

  get bytesUsed(): number {
    return this.#segments.reduce((sum, { bytesUsed }) => sum + bytesUsed, 0);
  }

  get #newest(): Segment {
    return this.#segments.at(-1) as Segment;
  }

  get #isFull(): boolean {
    const { start, bytesUsed } = this.#newest;
    return bytesUsed >= this.#segmentBytes || (this.gaps.at(-SEGMENT_GAPS)?.position ?? 0) > start;
  }

  /** If it throws, what the disk did not take has been noted as a gap. */
  append(bytes: Uint8Array, time = Date.now()): void {
    const { end } = this;
    try {
      if (this.#isFull) this.#rotate();
      this.#gaps.store();
      this.#newest.append(bytes, time);
      this.#changes.emit('change');
    } catch (error) {
      const lost = bytes.length - (this.end - end);
      if (lost > 0)
        this.lose({ cause: 'disk', bytes: lost, isExact: true, endsLine: bytes.at(-1) === NEWLINE });
      throw error;
    }
  }

  /** Notes that output is missing at the present end. Readers get a mark there. */
  lose(gap: Omit<Gap, 'position'>): void {
    this.#gaps.add({ ...gap, position: this.end });
    this.#changes.emit('change');
  }

  /** Takes in what another process has written, lost and removed. */
  refresh(): void {
    const { end } = this;
    this.#list();
    for (const segment of this.#segments) segment.catchUp();
    // Listed last: the writer notes a gap before it writes what follows that.
    const hasLost = this.#gaps.load(this.#suffixes());
    this.#gaps.mergeBefore(this.start);
    if (hasLost || this.end !== end) this.#changes.emit('change');
  }

  finish(): void {
    this.#gaps.store();
    this.#live = false;
    this.#changes.emit('change');
  }

  async changed(signal: AbortSignal): Promise<void> {
    await once(this.#changes, 'change', { signal });
  }

  snapshot(): { log: LogSource; close: () => void } {
    const releases: (() => void)[] = [];
    const close = (): void => releases.splice(0).forEach((release) => release());
    try {
      for (const segment of this.#segments) releases.push(segment.hold());
    } catch (error) {
      const gone = this.#segments[releases.length] as Segment;
      close();
      unlessMissing(error);
      this.#dropThrough(gone);
      if (this.#live) this.refresh();
      return this.snapshot();
    }
    return { log: new LogFile(this.path, { copyOf: this }), close };
  }

  read(position: number, length = READ_BYTES): Buffer {
    if (position < this.start || position >= this.end || length === 0) return Buffer.alloc(0);
    const segment = this.#holding(position);
    try {
      const bytes = segment.read(position - segment.start, length);
      if (bytes.length > 0) return bytes;
    } catch (error) {
      unlessMissing(error);
    }
    this.#dropThrough(segment);
    return Buffer.alloc(0);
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

  #rotate(): void {
    this.#segments.push(this.#newest.next(this.path));
    while (this.#segments.length > 2) this.#segments.shift()?.remove();
    this.#gaps.mergeBefore(this.start);
  }

  /** For a segment that somebody else has removed. */
  #dropThrough(gone: Segment): void {
    if (gone === this.#newest) this.#segments.push(this.#newest.next(this.path));
    this.#segments.splice(0, this.#segments.indexOf(gone) + 1);
  }

  /** What follows the log's name in the names of its files. */
  #suffixes(): string[] {
    const directory = dirname(this.path);
    const name = basename(this.path);
    return (existsSync(directory) ? readdirSync(directory) : [])
      .filter((file) => file.startsWith(name))
      .map((file) => file.slice(name.length));
  }

  #list(): void {
    const found = this.#suffixes()
      .filter((suffix) => /^(\.\d+)?$/.test(suffix))
      .map((suffix) => ({ path: this.path + suffix, start: Number(suffix.slice(1)) }))
      .filter(({ start }) => start >= this.start)
      .map(
        ({ path, start }) => this.#segments.find((known) => known.path === path) ?? new Segment(path, start),
      );
    if (found.length > 0) this.#segments = found.sort((a, b) => a.start - b.start);
    else if (this.#segments.length === 0) this.#segments = [new Segment(this.path, 0)];
  }
}
