import { ProtocolError } from './envelope.ts';

/** The most that a stream's receiver holds for a reader that has stalled. */
export const CREDIT_WINDOW = 1024 * 1024;

/** The receiving side of flow control: credit goes back as bytes are consumed, in few messages. */
export class ReceiveWindow {
  readonly #grant: (bytes: number) => void;
  #outstanding = CREDIT_WINDOW;
  #consumed = 0;

  constructor(grant: (bytes: number) => void) {
    this.#grant = grant;
  }

  received(bytes: number): void {
    this.#outstanding -= bytes;
    if (this.#outstanding < 0) throw new ProtocolError('more was sent than the credit allows');
  }

  consumed(bytes: number): void {
    this.#consumed += bytes;
    if (this.#consumed < CREDIT_WINDOW / 4) return;
    this.#outstanding += this.#consumed;
    this.#grant(this.#consumed);
    this.#consumed = 0;
  }
}
