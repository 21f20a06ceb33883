import type { Readable } from 'node:stream';
import type { PacketSizes } from './packet-sizes.ts';

/** A chunk may hold 32,000 packets, and stall every other device. One with more than these is taken in slices. */
const MAX_PACKETS = 256;
const SLICE_BYTES = 4096;

/** Decides when aedes gets a device's bytes, and how many. Its own pause() loses count of the packets under way. */
export class ReadThrottle {
  readonly #stream: Readable;
  #pauses = 0;
  #waking: NodeJS.Immediate | undefined;

  constructor(stream: Readable, sizes: PacketSizes) {
    this.#stream = stream;
    const read = stream.read.bind(stream) as (size?: number) => Buffer | null;
    let putBack = 0;
    stream.read = (size): unknown => {
      // One slice to an iteration of the event loop: aedes also reads from within its parser, which cannot be re-entered.
      if (this.#pauses > 0 || this.#waking) return null;
      if (size === 0) return read(0);
      if (putBack > 0) {
        const slice = read(Math.min(putBack, SLICE_BYTES));
        putBack -= slice?.length ?? putBack;
        this.#wake();
        return slice;
      }
      const before = sizes.small;
      const chunk = read(size);
      if (!chunk || chunk.length <= SLICE_BYTES || sizes.small - before <= MAX_PACKETS) return chunk;
      putBack = chunk.length - SLICE_BYTES;
      sizes.expectAgain(putBack);
      this.#wake();
      stream.unshift(chunk.subarray(SLICE_BYTES));
      return chunk.subarray(0, SLICE_BYTES);
    };
  }

  /** Until the result is called. */
  pause(): () => void {
    this.#pauses++;
    return () => {
      if (--this.#pauses === 0) this.#wake();
    };
  }

  /** A stream says nothing more about bytes that it has announced once. */
  #wake(): void {
    this.#waking ??= setImmediate(() => {
      this.#waking = undefined;
      this.#stream.emit('readable');
    });
  }
}
