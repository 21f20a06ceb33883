import type { Readable } from 'node:stream';
import type { PacketSizes } from './packet-sizes.ts';

/** Taken at a time, beyond the packet under way. A whole chunk may hold 32,000 packets, and stall every other device. */
const BITE_BYTES = 4096;

/** Decides when aedes gets a device's bytes, and how many. Its own pause() loses count of the packets under way. */
export class Intake {
  readonly #stream: Readable;
  #pauses = 0;
  #waking: NodeJS.Immediate | undefined;

  constructor(stream: Readable, sizes: PacketSizes) {
    this.#stream = stream;
    const read = stream.read.bind(stream);
    stream.read = (size): unknown => {
      // One bite to a turn of the event loop: aedes also reads from within its parser, which cannot be re-entered.
      if (this.#pauses > 0 || this.#waking) return null;
      const most = sizes.bodyLeft + BITE_BYTES;
      if (size === 0 || stream.readableLength <= most) return read(size);
      this.#wake();
      return read(most);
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
