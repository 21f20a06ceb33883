import { Duplex } from 'node:stream';
import { finished } from 'node:stream/promises';
import type { Limits } from '../limits.ts';
import type { Flow } from './flow.ts';

/** How a protocol carries one channel's output. None of these waits. */
export interface ChannelWriter {
  send(bytes: Buffer): void;
  /** There will be no more output. */
  finish(): void;
  /** The channel is gone, perhaps while the caller was still owed output. */
  close(cutShort: boolean): void;
}

type Done = (error?: Error | null) => void;

/**
 * One byte stream among several on a socket: an SPDY stream or a WebSocket channel. It emits `reset`,
 * just before it is destroyed, if the caller gives it up.
 */
export class Channel extends Duplex {
  readonly #writer: ChannelWriter;
  readonly #flow: Flow;
  readonly #frameBytes: number;
  #inputEnded = false;
  #owesOutput = true;
  #waiting: Done | undefined;

  constructor(writer: ChannelWriter, flow: Flow, limits: Limits) {
    super({ highWaterMark: limits.streamBufferBytes });
    this.#writer = writer;
    this.#flow = flow;
    // Leaves room for a channel byte and base64, so that we could accept our own frames.
    this.#frameBytes = limits.frameBytes / 2;
    // The backend may destroy a channel with an error; its transfer reports the failure.
    this.on('error', () => {});
  }

  /** Makes it a plain Readable. The caller is not told: client-go stops sending stdin if we end our side. */
  inputOnly(): this {
    this.#owesOutput = false;
    return this.end();
  }

  /** Makes it a plain Writable. */
  outputOnly(): this {
    this.receiveEnd();
    return this.resume();
  }

  /** Input that nobody will read is dropped, so that it cannot hold up the socket. */
  receive(bytes: Buffer): void {
    if (this.destroyed || this.#inputEnded || bytes.length === 0) return;
    if (!this.push(bytes) && !this.destroyed) this.#flow.holdInput(this);
  }

  receiveEnd(): void {
    if (this.#inputEnded) return;
    this.#inputEnded = true;
    this.push(null);
    // An ended stream never asks for more.
    this.#flow.releaseInput(this);
  }

  /** Ends the output. Resolves once all of it is with the socket, and rejects if some was lost. */
  async flush(): Promise<void> {
    if (!this.writableFinished) await finished(this.end(), { readable: false });
  }

  override _read(): void {
    this.#flow.releaseInput(this);
  }

  override _write(bytes: Buffer, _encoding: string, done: Done): void {
    this.#flow.batch();
    for (let at = 0; at < bytes.length; at += this.#frameBytes) {
      this.#writer.send(bytes.subarray(at, at + this.#frameBytes));
    }
    this.#waiting = done;
    this.#flow.whenWritable(this.#proceed);
  }

  override _final(done: Done): void {
    if (this.#owesOutput) this.#writer.finish();
    this.#owesOutput = false;
    done();
  }

  override _destroy(error: Error | null, done: Done): void {
    this.#flow.releaseInput(this);
    this.#writer.close(this.#owesOutput);
    if (this.#waiting) this.#proceed(error ?? new Error('the stream is closed'));
    done(error);
  }

  readonly #proceed = (error?: Error): void => {
    const done = this.#waiting;
    this.#waiting = undefined;
    done?.(error);
  };
}
