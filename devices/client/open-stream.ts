import type { Readable, Writable } from 'node:stream';
import { CREDIT_WINDOW, ReceiveWindow } from '../../src/protocol/credit.ts';
import { encodeEnvelope, MsgKind, type Envelope } from '../../src/protocol/envelope.ts';
import type { Outbox } from '../../src/protocol/outbox.ts';
import type { Chunk } from '../../src/protocol/chunk.ts';
import { Reorderer } from '../../src/protocol/reorderer.ts';
import { StreamWriter } from '../../src/protocol/stream-writer.ts';
import { encodeError, type Stream } from './device.ts';

/** The device's side of one stream. */
export class OpenStream implements Stream {
  onResize: Stream['onResize'];
  onSignal: Stream['onSignal'];
  outlivesLink = false;
  readonly #closing = new AbortController();
  readonly #writer: StreamWriter;
  readonly #reorderer = new Reorderer({ envelopes: 1024, bytes: CREDIT_WINDOW });
  readonly #window: ReceiveWindow | undefined;
  #input: Writable | undefined;

  /** `nextOutbox` resolves to that of the present connection, or else of the next. */
  constructor({ sid, credit }: Envelope, outbox: Outbox, nextOutbox: () => Promise<Outbox>) {
    const data = async (chunk: Chunk): Promise<void> => {
      if (!this.outlivesLink) return outbox.data(chunk);
      // What may not have arrived is sent again; the gateway drops a duplicate.
      for (let current; !this.signal.aborted && (!current || current.closed);) {
        current = await nextOutbox();
        await current.data(chunk, 'acknowledged');
      }
    };
    this.#writer = new StreamWriter({ data, chunkSize: () => outbox.chunkSize }, sid, credit || Infinity);
    const grant = (bytes: number): void =>
      outbox.control(encodeEnvelope({ kind: MsgKind.CREDIT, sid, credit: bytes }));
    this.#window = credit > 0 ? new ReceiveWindow(grant) : undefined;
  }

  get signal(): AbortSignal {
    return this.#closing.signal;
  }

  start(input?: Writable): void {
    // A process may stop reading whenever it likes.
    this.#input = input?.on('error', () => {});
    void this.#writer.mark({ kind: MsgKind.DATA, credit: input && this.#window ? CREDIT_WINDOW : 0 });
  }

  write(kind: MsgKind, bytes: Uint8Array): Promise<void> {
    return this.#writer.write(kind, [bytes]);
  }

  copy(kind: MsgKind, source: Readable): Promise<void> {
    return this.#writer.copy(kind, source);
  }

  endOutput(): Promise<void> {
    return this.#writer.mark({ kind: MsgKind.OUTPUT_END });
  }

  outliveLink(): void {
    this.outlivesLink = true;
  }

  grant(bytes: number): void {
    this.#writer.grant(bytes);
  }

  receiveInput(envelope: Envelope): void {
    for (const { payload } of this.#reorderer.push(envelope)) {
      this.#window?.received(payload.length);
      if (payload.length === 0) this.#input?.end();
      else this.#input?.write(payload, () => this.#window?.consumed(payload.length));
    }
  }

  /** Runs the handler, and resolves once the last envelope has left. */
  async serve(handler: () => Promise<void>): Promise<void> {
    const last = await handler().then(
      () => ({ kind: MsgKind.DATA }),
      (error: unknown) => ({ kind: MsgKind.ERROR, payload: encodeError(error) }),
    );
    await this.#writer.mark({ ...last, complete: true });
  }

  close(): void {
    this.#writer.abandon();
    this.#closing.abort();
  }
}
