import { LIMITS } from '../../src/kubelet/limits.ts';
import { FrameReader } from '../../src/kubelet/spdy/frame-reader.ts';
import type { Duplex } from 'node:stream';
import {
  CONTROL,
  controlFrame,
  dataHead,
  FIN,
  openFrame,
  type Frame,
} from '../../src/kubelet/spdy/frames.ts';
import { compressHeaders } from '../../src/kubelet/spdy/header-blocks.ts';

export function dataFrame(id: number, bytes: Buffer | string, fin = false) {
  return Buffer.concat([dataHead(id, Buffer.byteLength(bytes), fin ? FIN : 0), Buffer.from(bytes)]);
}

/** A caller that works frame by frame, so that a test can also do what kubectl never would. */
export class SpdyClient {
  readonly socket: Duplex;
  readonly frames: Frame[] = [];
  #nextId = 1;

  constructor(socket: Duplex) {
    const reader = new FrameReader(LIMITS);
    this.socket = socket;
    socket.on('error', () => {});
    socket.on('data', (chunk) =>
      reader.read(chunk, (frame) => {
        this.frames.push(frame);
        if (frame.type === 'ping' && frame.id % 2 === 0) this.send(controlFrame(CONTROL.ping, [frame.id]));
      }),
    );
  }

  /** Returns the new stream's id. */
  open(headers: Record<string, string>) {
    const id = this.#nextId;
    this.#nextId += 2;
    this.send(openFrame(id, compressHeaders(headers, id === 1)));
    return id;
  }

  send(bytes: Buffer) {
    if (this.socket.writable) this.socket.write(bytes);
  }

  received(id: number) {
    return Buffer.concat(
      this.frames.flatMap((frame) => (frame.type === 'data' && frame.id === id ? [frame.bytes] : [])),
    );
  }

  hasEnded(id: number) {
    return this.frames.some(
      (frame) => (frame.type === 'reset' || (frame.type === 'data' && frame.fin)) && frame.id === id,
    );
  }
}
