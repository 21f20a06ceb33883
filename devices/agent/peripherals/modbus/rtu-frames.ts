import { EventEmitter } from 'node:events';
import type { OwedAnswers } from '../driver-kit/owed-answers.ts';
import type { Port } from '../driver-kit/serial-port.ts';

const EXCEPTION = 0x80;
const MASK_WRITE = 22;

export interface Request {
  /** Its function code, which is all that an answer says of it. */
  code: number;
  /** Sent only to learn that the unit is done with those before it. */
  isProbe: boolean;
}

/** By unit. */
export type OwedByUnit = Map<number, OwedAnswers<Request>>;

/**
 * The port that modbus-serial talks through. Its own would keep the bytes of a broken answer, and take a late
 * answer for the next. This one passes on only the answer to the latest request.
 */
export class RtuFrames extends EventEmitter {
  readonly isOpen = true;
  /** Of the request that is written next. */
  isProbing = false;
  readonly #port: Port;
  readonly #owed: OwedByUnit;
  #latest: Request | undefined;
  /** The request whose answer `#received` begins with. */
  #answered: Request | undefined;
  #received = Buffer.alloc(0);

  constructor(port: Port, owed: OwedByUnit) {
    super();
    this.#port = port;
    this.#owed = owed;
    port.onData((data) => this.#receive(data));
  }

  open(done: () => void): void {
    done();
  }

  write(bytes: Buffer): void {
    this.#latest = { code: bytes.readUInt8(1), isProbe: this.isProbing };
    this.#answered = undefined;
    this.#received = Buffer.alloc(0);
    this.#owed.get(bytes.readUInt8(0))?.add(this.#latest);
    void this.#port.write(bytes);
  }

  #receive(data: Buffer): void {
    this.#received = Buffer.concat([this.#received, data]);
    while (this.#received.length >= 3) {
      const [unit = 0, code = 0] = this.#received;
      this.#answered ??= this.#owed.get(unit)?.settle((request) => request.code === (code & ~EXCEPTION));
      // Noise is skipped a byte at a time.
      const length = this.#answered ? frameLength(this.#received) : 1;
      if (this.#received.length < length) return;
      if (this.#answered && this.#answered === this.#latest)
        this.emit('data', this.#received.subarray(0, length));
      this.#answered = undefined;
      this.#received = this.#received.subarray(length);
    }
  }
}

/** Function codes up to 4 read, and their answers count their bytes. */
function frameLength([, code = 0, byteCount = 0]: Buffer): number {
  if (code & EXCEPTION) return 5;
  if (code === MASK_WRITE) return 10;
  return code > 4 ? 8 : 5 + byteCount;
}
