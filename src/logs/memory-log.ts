import { EventEmitter, once } from 'node:events';
import type { LogSource } from './log-source.ts';

interface Line {
  position: number;
  time: number;
  bytes: Buffer;
}

/** The last lines of a log that is never written to disk. */
export class MemoryLog implements LogSource {
  live = true;
  end = 0;
  readonly startsWithLine = true;
  readonly gaps = [];
  readonly #maxBytes: number;
  #lines: Line[] = [];
  readonly #changes = new EventEmitter().setMaxListeners(0);

  constructor(maxBytes: number) {
    this.#maxBytes = maxBytes;
  }

  get start(): number {
    return this.#lines[0]?.position ?? this.end;
  }

  append(line: string): void {
    const bytes = Buffer.from(line);
    this.#lines.push({ position: this.end, time: Date.now(), bytes });
    this.end += bytes.length;
    while (this.end - this.start > this.#maxBytes) this.#lines.shift();
    this.#changes.emit('change');
  }

  /** Nothing more will be added. */
  finish(): this {
    this.live = false;
    this.#changes.emit('change');
    return this;
  }

  async changed(signal: AbortSignal): Promise<void> {
    await once(this.#changes, 'change', { signal });
  }

  snapshot(): { log: LogSource; close: () => void } {
    const log = new MemoryLog(this.#maxBytes).finish();
    log.#lines = [...this.#lines];
    log.end = this.end;
    return { log, close: () => {} };
  }

  read(position: number, length = Infinity): Buffer {
    const all = Buffer.concat(this.#lines.map(({ bytes }) => bytes));
    return all.subarray(position - this.start, position - this.start + length);
  }

  timeAt(position: number): number {
    return this.#lines.findLast((line) => line.position <= position)?.time ?? 0;
  }

  positionSince(time: number): number {
    return this.#lines.find((line) => line.time >= time)?.position ?? this.end;
  }
}
