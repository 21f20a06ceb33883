import type { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Chunk } from '../../../protocol/chunk.ts';
import { CmdKind } from '../../../protocol/envelope.ts';
import { StreamWriter } from '../../../protocol/stream-writer.ts';
import type { JobInput } from '../../../session/jobs.ts';
import { NUDGE_MS } from '../arhat/streams.ts';
import type { Link } from '../channel/link.ts';

const BASIC_CHUNK = 64 * 1024;

/** The input of one stream. It may pass from one link to the next, as a job's does. */
export class StreamInput implements JobInput {
  /** Resolves when the device has begun, or the stream is over. */
  readonly opened: Promise<void>;
  readonly #writer: StreamWriter;
  readonly #closing = new AbortController();

  #open = (): void => {};
  #onProgress: (chunk: Chunk) => void = () => {};
  #link: Link | undefined;
  #nudge: NodeJS.Timeout | undefined;
  #isPaced = false;

  constructor(sid: number) {
    const lane = {
      chunkSize: () =>
        Math.min(this.#link?.channel.outbox.chunkSize ?? Infinity, this.#isPaced ? Infinity : BASIC_CHUNK),
      data: (chunk: Chunk) => this.#send(chunk).then(() => this.#onProgress(chunk)),
    };
    this.#writer = new StreamWriter(lane, sid, 0);
    this.opened = new Promise((resolve) => (this.#open = resolve));
  }

  /** The device has begun. Input that came before that would be dropped. */
  open(): void {
    // One that gave no credit with its first envelope never will.
    if (!this.#isPaced) this.#writer.grant(Infinity);
    this.#open();
  }

  grant(bytes: number): void {
    this.#isPaced = true;
    this.#writer.grant(bytes);
  }

  /** Resolves when `source` has ended and all of it has left; rejects if it breaks off. It emits `progress` meanwhile. */
  async copyFrom(source: Readable, link: Link): Promise<void> {
    this.#link = link;
    this.#onProgress = ({ pieces }) => pieces.length > 0 && source.emit('progress');
    await this.opened;
    if (!this.#closing.signal.aborted) await this.#writer.copy(CmdKind.DATA, source);
  }

  /** Sends the end of input, and to a device without credit goes on repeating it. */
  async end(): Promise<void> {
    const { signal } = this.#closing;
    for (let pause = NUDGE_MS.first; !signal.aborted && this.#link?.channel.isOpen; pause *= 1.5) {
      await this.#writer.mark({ kind: CmdKind.DATA, complete: true });
      if (this.#isPaced) return;
      await sleep(Math.min(pause, NUDGE_MS.max), undefined, { signal, ref: false }).catch(() => {});
    }
  }

  close(): void {
    clearTimeout(this.#nudge);
    this.#writer.abandon();
    this.#closing.abort();
    this.#open();
  }

  async #send(chunk: Chunk): Promise<void> {
    const outbox = this.#link?.channel.outbox;
    if (this.#isPaced) return outbox?.data(chunk);
    // A burst stalls arhat's reordering, so it gets one chunk at a time, and the last once more.
    clearTimeout(this.#nudge);
    await outbox?.data(chunk, 'acknowledged');
    if (!this.#closing.signal.aborted)
      this.#nudge = setTimeout(() => void outbox?.data(chunk), 5 * NUDGE_MS.first);
  }
}
