import { Writable, type Readable } from 'node:stream';
import { finished } from 'node:stream/promises';
import type { Envelope } from './envelope.ts';
import { MAX_CHUNK, sizeOf, type Chunk } from './chunk.ts';

/** Where a stream writes: an Outbox, or something in front of one. */
export interface DataLane {
  chunkSize(): number;
  data(chunk: Chunk): Promise<void>;
}

/** Numbers and sends one direction of a stream, never beyond the credit that the receiver gave. */
export class StreamWriter {
  readonly #lane: DataLane;
  readonly #sid: number;
  #credit: number;
  #seq = 0;
  #queue: Promise<void> = Promise.resolve();
  #onCredit: (() => void) | undefined;
  #abandoned = false;

  /** `credit` is Infinity for a receiver that gives none. */
  constructor(lane: DataLane, sid: number, credit: number) {
    this.#lane = lane;
    this.#sid = sid;
    this.#credit = credit;
  }

  grant(bytes: number): void {
    this.#credit += bytes;
    this.#onCredit?.();
  }

  /** Resolves once all of it has been sent. Calls may overlap, and are served in order. */
  write(kind: number, pieces: Uint8Array[]): Promise<void> {
    const left = pieces.filter(({ length }) => length > 0);
    return this.#enqueue(async () => {
      while (left.length > 0 && !this.#abandoned) {
        if (this.#credit <= 0) {
          await new Promise<void>((resolve) => (this.#onCredit = resolve));
          continue;
        }
        const taken = takeBytes(left, Math.min(this.#credit, this.#lane.chunkSize()));
        this.#credit -= sizeOf(taken);
        await this.#send({ kind }, taken);
      }
    });
  }

  /** Writes all of `source`, gathering what comes while it waits into larger chunks. Rejects if that breaks off. */
  async copy(kind: number, source: Readable): Promise<void> {
    const sink = new Writable({
      highWaterMark: MAX_CHUNK,
      writev: (pieces, done) =>
        void this.write(
          kind,
          pieces.map(({ chunk }) => chunk as Buffer),
        ).then(() => done()),
    });
    gatherBulk(source, sink);
    await Promise.all([finished(source, { writable: false }), finished(source.pipe(sink))]);
  }

  /** Sends an envelope that needs no credit (a marker or the result) after all that was written. */
  mark(envelope: Partial<Envelope>): Promise<void> {
    return this.#enqueue(() => this.#send(envelope, []));
  }

  /** Releases those who wait, and drops what they and later callers write. */
  abandon(): void {
    this.#abandoned = true;
    this.#onCredit?.();
  }

  #enqueue(step: () => Promise<void>): Promise<void> {
    this.#queue = this.#queue.then(step);
    return this.#queue;
  }

  async #send(header: Partial<Envelope>, pieces: Uint8Array[]): Promise<void> {
    if (!this.#abandoned)
      await this.#lane.data({ header: { ...header, sid: this.#sid, seq: this.#seq++ }, pieces });
  }
}

/** A piece this large is likely followed by more, and a few large chunks cost less than many small ones. */
const BULK = { bytes: 8 * 1024, waitMs: 1 };

function gatherBulk(source: Readable, sink: Writable): void {
  let timer: NodeJS.Timeout | undefined;
  const flush = (): void => {
    clearTimeout(timer);
    sink.uncork();
  };
  source.on('data', ({ length }: Buffer) => {
    if (sink.writableLength + length >= MAX_CHUNK) return process.nextTick(flush);
    if (length < BULK.bytes || sink.writableCorked) return;
    sink.cork();
    timer = setTimeout(flush, BULK.waitMs);
  });
}

/** Removes up to `count` bytes from the front of `pieces`, without copying any. */
export function takeBytes(pieces: Uint8Array[], count: number): Uint8Array[] {
  const taken: Uint8Array[] = [];
  for (let wanted = count, piece; wanted > 0 && (piece = pieces.shift()); wanted -= piece.length) {
    taken.push(piece.subarray(0, wanted));
    if (piece.length > wanted) pieces.unshift(piece.subarray(wanted));
  }
  return taken;
}
