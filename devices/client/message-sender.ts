import { MAX_SLICE_BYTES, WHOLE_BYTES } from '../../src/protocol/blocks.ts';
import { TokenBucket } from '../../src/protocol/token-bucket.ts';
import { encodeEnvelope, MsgKind, NO_BYTES } from '../../src/protocol/envelope.ts';
import type { Outbox } from '../../src/protocol/outbox.ts';
import type { Message } from './device.ts';

/** A later one of these replaces an earlier one, so they keep their order, asked for or not. */
const REPORTS = [
  MsgKind.NODE_STATUS,
  MsgKind.POD_REPORTS,
  MsgKind.POD_EVENT,
  MsgKind.PERIPHERAL_STATUS,
  MsgKind.PERIPHERAL_STATUS_LIST,
  MsgKind.USAGE,
];
/** Reports within this rate fill no link, and go at QoS 0, which saves a packet each. */
const UNPACED_BYTES = { burst: WHOLE_BYTES, perSecond: 256 };
const HEADER_BYTES = 64;
/** A broker may let QoS 0 overtake QoS 1, so behind one no report goes unpaced this soon after a paced one. */
const PACED_MS = 10_000;
const LONG_BACKLOG_BYTES = 16 * 1024;

/** Sends one connection's replies and reports. What is long, or comes in a burst, is sliced and paced. */
export class MessageSender {
  readonly outbox: Outbox;
  isBrokered = false;
  readonly #uptimeMs: () => number;
  readonly #unpaced = new TokenBucket(UNPACED_BYTES);
  #reports: Promise<void> = Promise.resolve();
  #backlogBytes = 0;
  #pacedAt = -Infinity;

  constructor(outbox: Outbox, uptimeMs: () => number) {
    this.#uptimeMs = uptimeMs;
    this.outbox = outbox;
  }

  /** Reports come faster than the link takes them. */
  get hasBacklog(): boolean {
    return this.#backlogBytes > LONG_BACKLOG_BYTES;
  }

  /** `sid` is 0 for a message that was not asked for. */
  send(sid: number, message: Message): void {
    const { kind, payload = NO_BYTES } = message;
    const isReport = REPORTS.includes(kind);
    if (
      payload.length <= Math.min(WHOLE_BYTES, this.outbox.maxChunk) &&
      (!isReport || this.#mayPass(payload.length))
    )
      return this.outbox.control(encodeEnvelope({ ...this.#headerFor(sid), kind, payload, complete: true }));
    if (!isReport) return void this.#sendSlices(sid, message);
    const cost = payload.length + HEADER_BYTES;
    this.#backlogBytes += cost;
    this.#reports = this.#reports.then(async () => {
      await this.#sendSlices(sid, message);
      this.#backlogBytes -= cost;
      this.#pacedAt = performance.now();
    });
  }

  #mayPass(bytes: number): boolean {
    if (this.#backlogBytes > 0 || (this.isBrokered && performance.now() < this.#pacedAt + PACED_MS))
      return false;
    return this.#unpaced.allows(bytes + HEADER_BYTES);
  }

  /** Made as late as can be: an old uptime would have the gateway's commands expire early. */
  #headerFor(sid: number): { sid: number; timeMs?: number } {
    return sid === 0 ? { sid } : { sid, timeMs: this.#uptimeMs() };
  }

  async #sendSlices(sid: number, { kind, payload = NO_BYTES }: Message): Promise<void> {
    for (let seq = 0, start = 0, complete = false; !complete; seq++) {
      const end = start + Math.min(MAX_SLICE_BYTES, this.outbox.chunkSize);
      complete = end >= payload.length;
      const chunk = {
        header: { ...this.#headerFor(sid), kind, seq, complete },
        pieces: [payload.subarray(start, end)],
      };
      await this.outbox.enqueue(chunk);
      start = end;
    }
  }
}
