import { encodeEnvelope, type Envelope } from './envelope.ts';

/** Where a stream writes: an Outbox, or something in front of one. */
export interface DataLane {
  chunkSize(): number;
  data(payload: Uint8Array): Promise<void>;
}

/** Numbers and sends one direction of a stream, never beyond the credit that the receiver gave. */
export class StreamWriter {
  readonly #lane: DataLane;
  readonly #sid: number;
  #credit: number;
  #seq = 0;
  #turn: Promise<void> = Promise.resolve();
  #onCredit: (() => void) | undefined;
  #abandoned = false;

  /** `credit` is Infinity for a receiver that gives none. */
  constructor(lane: DataLane, sid: number, credit: number) {
    this.#lane = lane;
    this.#sid = sid;
    this.#credit = credit;
  }

  grant(bytes: number): void {
    this.#credit += bytes;
    this.#onCredit?.();
  }

  /** Resolves once all of `bytes` has been sent. Calls may overlap, and are served in order. */
  write(kind: number, bytes: Uint8Array): Promise<void> {
    return this.#inTurn(async () => {
      for (let offset = 0; offset < bytes.length && !this.#abandoned;) {
        if (this.#credit <= 0) {
          await new Promise<void>((resolve) => (this.#onCredit = resolve));
          continue;
        }
        const chunk = bytes.subarray(offset, offset + Math.min(this.#credit, this.#lane.chunkSize()));
        offset += chunk.length;
        this.#credit -= chunk.length;
        await this.#send({ kind, payload: chunk });
      }
    });
  }

  /** Sends an envelope that needs no credit (a marker or the result) after all that was written. */
  mark(envelope: Partial<Envelope>): Promise<void> {
    return this.#inTurn(() => this.#send(envelope));
  }

  /** Releases those who wait, and drops what they and later callers write. */
  abandon(): void {
    this.#abandoned = true;
    this.#onCredit?.();
  }

  #inTurn(step: () => Promise<void>): Promise<void> {
    this.#turn = this.#turn.then(step);
    return this.#turn;
  }

  async #send(envelope: Partial<Envelope>): Promise<void> {
    if (this.#abandoned) return;
    await this.#lane.data(encodeEnvelope({ ...envelope, sid: this.#sid, seq: this.#seq++ }));
  }
}
