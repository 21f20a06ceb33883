import { CmdKind, encodeEnvelope, MsgKind } from '../../../protocol/envelope.ts';
import { DeviceError } from '../../../session/errors.ts';
import { nextStreamId } from '../../../session/stream-id.ts';
import type { Call, Calls } from './calls.ts';

/** So much may leave before a ping follows it. */
const BATCH_BYTES = 1024;

export interface Pinged {
  /** Whether it answers PING, if only to say that it does not know it. Every device answers NODE_INFO_GET. */
  takesPing(): boolean;
  onStatus(body: Uint8Array): void;
  publishInOrder(packet: Uint8Array): void;
}

function unlessAnswered(error: unknown): void {
  if (!(error instanceof DeviceError)) throw error;
}

/** The questions that are asked of a device only to hear it answer. */
export class Pings {
  readonly #calls: Calls;
  readonly #device: Pinged;
  #ping: Promise<void> | undefined;
  #fence: { askedAt: number; answered: Promise<void> } | undefined;
  #batch: { bytes: number; receipts: (() => void)[] } | undefined;

  constructor(calls: Calls, device: Pinged) {
    this.#calls = calls;
    this.#device = device;
  }

  /** Resolves when the device next answers one. A script may answer nothing while it runs a job. */
  ping(): Promise<void> {
    return (this.#ping ??= this.#calls
      .make({ ...this.#quickest(), mayBeBusy: !this.#device.takesPing() })
      .catch(unlessAnswered)
      .finally(() => (this.#ping = undefined)));
  }

  /** See `Watchable`. A status waits its turn behind the device's other reports, as the answer to PING does not. */
  drained(withinMs: number): Promise<void> {
    const now = performance.now();
    if (this.#fence && now - this.#fence.askedAt < withinMs) return this.#fence.answered;
    const reply = this.#calls.ask(this.#status()).catch(unlessAnswered);
    this.#fence = { askedAt: now, answered: new Promise((resolve) => void reply.then(resolve, () => {})) };
    return this.#fence.answered;
  }

  /** Calls back when the device has what was just published. For a connection that cannot tell. */
  afterArrival(bytes: number, receipt: () => void): void {
    if (!this.#batch) setImmediate(() => this.#confirmBatch());
    this.#batch ??= { bytes: 0, receipts: [] };
    this.#batch.receipts.push(receipt);
    if ((this.#batch.bytes += bytes) >= BATCH_BYTES) this.#confirmBatch();
  }

  #confirmBatch(): void {
    const receipts = this.#batch?.receipts;
    if (!receipts) return;
    this.#batch = undefined;
    const call = this.#quickest();
    const packet = encodeEnvelope({ kind: call.command.kind, sid: call.sid, complete: true });
    const release = (): void => receipts.forEach((receipt) => receipt());
    // An answer that is lost must not shut the window for good.
    this.#calls.make({ ...call, send: () => this.#device.publishInOrder(packet) }).then(release, release);
  }

  #quickest(): Call<void> {
    if (!this.#device.takesPing()) return this.#status();
    return { sid: nextStreamId(), command: { kind: CmdKind.PING }, expected: MsgKind.DONE, decode() {} };
  }

  #status(): Call<void> {
    return {
      sid: nextStreamId(),
      command: { kind: CmdKind.NODE_INFO_GET },
      expected: MsgKind.NODE_STATUS,
      // The device now takes it for told.
      decode: (body) => this.#device.onStatus(body),
    };
  }
}
