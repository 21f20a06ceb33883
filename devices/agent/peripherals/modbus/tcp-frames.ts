import { EventEmitter } from 'node:events';
// @ts-expect-error It has no types.
import crc16 from 'modbus-serial/utils/crc16.js';
import type { TcpConnection } from './tcp-connection.ts';

const CRC_BYTES = 2;

/**
 * The port that one peripheral's modbus-serial client talks through. The library's own has 256 transaction ids, so on
 * a busy connection it would take a late answer for a newer request's. This one passes on only the answer to the latest.
 */
export class TcpFrames extends EventEmitter {
  readonly isOpen = true;
  readonly #connection: TcpConnection;
  readonly #responseMs: number;
  #stopListening: (() => void) | undefined;

  constructor(connection: TcpConnection, responseMs: number) {
    super();
    this.#connection = connection;
    this.#responseMs = responseMs;
  }

  open(done: () => void): void {
    done();
  }

  write(frame: Buffer): void {
    const unit = frame.readUInt8(0);
    this.forget();
    this.#connection.silentUnits.add(unit);
    this.#stopListening = this.#connection.send(frame.subarray(0, -CRC_BYTES), this.#responseMs, (body) => {
      // A gateway may put the latest transaction id on whatever comes from its bus.
      if (body[0] !== unit) return;
      this.forget();
      this.#connection.silentUnits.delete(unit);
      const answer = Buffer.concat([body], body.length + CRC_BYTES);
      answer.writeUInt16LE(crc16(body), body.length);
      this.emit('data', answer);
    });
  }

  /** Drops the answer that is owed, if any. */
  forget(): void {
    this.#stopListening?.();
    this.#stopListening = undefined;
  }
}
