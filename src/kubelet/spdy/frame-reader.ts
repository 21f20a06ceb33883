import type { Limits } from '../limits.ts';
import { CONTROL, CONTROL_BIT, FIN, FRAME_HEAD_BYTES, VERSION, type Frame } from './frames.ts';
import { HeaderBlockReader } from './header-blocks.ts';

interface Head {
  /** Undefined for a data frame. */
  control: number | undefined;
  id: number;
  fin: boolean;
  length: number;
}

/** Cuts a byte stream into frames. Only a payload that spans chunks is copied, and only once. */
export class FrameReader {
  readonly #limits: Limits;
  readonly #headerBlocks: HeaderBlockReader;
  #head: Head | undefined;
  #partial: Buffer | undefined;
  #filled = 0;

  constructor(limits: Limits) {
    this.#limits = limits;
    this.#headerBlocks = new HeaderBlockReader(limits.headerBytes);
  }

  /** Throws at the first malformed frame, and is of no use after that. */
  read(chunk: Buffer, onFrame: (frame: Frame) => void): void {
    let at = 0;
    for (;;) {
      const wanted = this.#head?.length ?? FRAME_HEAD_BYTES;
      const piece = chunk.subarray(at, at + wanted - this.#filled);
      at += piece.length;
      const whole = piece.length === wanted ? piece : this.#collect(piece, wanted);
      if (!whole) return;
      const head = this.#head;
      this.#head = head ? undefined : this.#parseHead(whole);
      const frame = head && this.#parse(head, whole);
      if (frame) onFrame(frame);
    }
  }

  #collect(piece: Buffer, wanted: number): Buffer | undefined {
    if (piece.length === 0) return undefined;
    const partial = (this.#partial ??= Buffer.allocUnsafe(wanted));
    this.#filled += piece.copy(partial, this.#filled);
    if (this.#filled < wanted) return undefined;
    this.#partial = undefined;
    this.#filled = 0;
    return partial;
  }

  #parseHead(bytes: Buffer): Head {
    const first = bytes.readUInt16BE(0);
    const isControl = (first & CONTROL_BIT) !== 0;
    const length = bytes.readUIntBE(5, 3);
    if (isControl && first !== (CONTROL_BIT | VERSION)) throw new Error('a frame is not of SPDY version 3');
    const max = isControl ? this.#limits.headerBytes : this.#limits.frameBytes;
    if (length > max) throw new Error(`a frame of ${length} bytes is over the limit of ${max}`);
    const control = isControl ? bytes.readUInt16BE(2) : undefined;
    return { control, id: bytes.readUInt32BE(0), fin: (bytes.readUInt8(4) & FIN) !== 0, length };
  }

  #parse({ control, id, fin }: Head, body: Buffer): Frame | undefined {
    switch (control) {
      case undefined:
        return { type: 'data', id, fin, bytes: body };
      case CONTROL.synStream:
        return {
          type: 'open',
          id: streamId(body, 10),
          fin,
          headers: this.#headerBlocks.read(body.subarray(10)),
        };
      case CONTROL.synReply:
      case CONTROL.headers: {
        // These headers mean nothing to us, but later blocks may refer to their text.
        const id = streamId(body, 4);
        this.#headerBlocks.read(body.subarray(4));
        return control === CONTROL.synReply
          ? { type: 'reply', id, fin }
          : { type: 'data', id, fin, bytes: Buffer.alloc(0) };
      }
      case CONTROL.reset:
        return { type: 'reset', id: streamId(body, 8) };
      case CONTROL.ping:
        if (body.length !== 4) throw new Error('a ping is not four bytes long');
        return { type: 'ping', id: body.readUInt32BE() };
      case CONTROL.goAway:
        return { type: 'go-away' };
      default:
        // Unknown types must be ignored (2.2.1), and Kubernetes uses neither settings nor windows.
        return undefined;
    }
  }
}

function streamId(body: Buffer, minBytes: number): number {
  if (body.length < minBytes) throw new Error('a control frame is cut short');
  return body.readUInt32BE() & 0x7fffffff;
}
