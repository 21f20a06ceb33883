import { EventEmitter } from 'node:events';
import type { Port } from '../serial-port.ts';

const MAX_FRAME_BYTES = 256;
const EXCEPTION = 0x80;

/**
 * The port that modbus-serial talks through. Its own keeps the bytes of a broken answer, and would put them
 * before the next, which may be another peripheral's. This one starts afresh with each request.
 */
export class RtuFrames extends EventEmitter {
  readonly isOpen = true;
  readonly #port: Port;
  #request: Buffer | undefined;
  #received = Buffer.alloc(0);

  constructor(port: Port) {
    super();
    this.#port = port;
    port.onData((data) => this.#receive(data));
  }

  open(done: () => void): void {
    done();
  }

  write(request: Buffer): void {
    this.#request = request;
    this.#received = Buffer.alloc(0);
    void this.#port.write(request);
  }

  #receive(data: Buffer): void {
    if (!this.#request) return;
    const [unit, code = 0] = this.#request;
    const bytes = Buffer.concat([this.#received, data]).subarray(-MAX_FRAME_BYTES);
    this.#received = bytes;
    // Skips noise, and another unit's late answer.
    const start = bytes.findIndex(
      (byte, at) => byte === unit && ((bytes[at + 1] ?? 0) & ~EXCEPTION) === code,
    );
    if (start < 0) return;
    const end = start + (bytes[start + 1] === code ? answerLength(this.#request) : 5);
    if (bytes.length < end) return;
    this.#request = undefined;
    this.emit('data', bytes.subarray(start, end));
  }
}

/** Function codes 1 and 2 read bits, 3 and 4 read registers, and the rest write. */
function answerLength(request: Buffer): number {
  const [code, count] = [request.readUInt8(1), request.readUInt16BE(4)];
  if (code > 4) return 8;
  return 5 + (code > 2 ? 2 * count : Math.ceil(count / 8));
}
