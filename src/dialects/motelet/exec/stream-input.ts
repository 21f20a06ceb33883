import type { Readable } from 'node:stream';
import type { Chunk } from '../../../protocol/chunk.ts';
import { CmdKind } from '../../../protocol/envelope.ts';
import { StreamWriter } from '../../../protocol/stream-writer.ts';
import type { JobInput } from '../../../session/jobs.ts';
import type { Link } from '../channel/link.ts';
import type { InputRepeater } from '../channel/quirks.ts';

const BASIC_CHUNK = 64 * 1024;

/** The input of one stream. It may pass from one link to the next, as a job's does. */
export class StreamInput implements JobInput {
  /** Resolves when the device has begun, or the stream is over. */
  readonly opened: Promise<void>;
  readonly #writer: StreamWriter;
  readonly #repeater: InputRepeater;
  #open = (): void => {};
  #onProgress: (chunk: Chunk) => void = () => {};
  #link: Link | undefined;
  #isClosed = false;
  #isPaced = false;

  constructor(sid: number, repeater: InputRepeater) {
    this.#repeater = repeater;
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
    if (!this.#isClosed) await this.#writer.copy(CmdKind.DATA, source);
  }

  /** Sends the end of input, and to a device without credit goes on repeating it. */
  end(): Promise<void> {
    return this.#repeater.end(async () => {
      if (!this.#link?.channel.isOpen) return false;
      await this.#writer.mark({ kind: CmdKind.DATA, complete: true });
      return !this.#isPaced;
    });
  }

  close(): void {
    this.#repeater.stop();
    this.#writer.abandon();
    this.#isClosed = true;
    this.#open();
  }

  async #send(chunk: Chunk): Promise<void> {
    const outbox = this.#link?.channel.outbox;
    return this.#isPaced ? outbox?.data(chunk) : this.#repeater.chunk((when) => outbox?.data(chunk, when));
  }
}
