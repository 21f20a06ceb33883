import type { StockMessage } from '../../../../src/stock/message.ts';
import { SITE_LIMITS } from './limits.ts';

const ENTRY_BYTES = 256;

const sizeOf = (message: StockMessage | undefined): number =>
  message ? ENTRY_BYTES + message.topic.length + message.payload.length : 0;

/** A broker gives its stored copy only to a new subscription. These are for whoever listens to the same topic later. */
export class RetainedMessages {
  readonly #byTopic = new Map<string, StockMessage>();
  #bytes = 0;

  get(topic: string): StockMessage | undefined {
    return this.#byTopic.get(topic);
  }

  /** A later message on the topic takes the copy's place. */
  note({ topic, payload, isRetained }: StockMessage): void {
    if (!isRetained && !this.#byTopic.has(topic)) return;
    const { bytes, messageBytes } = SITE_LIMITS.retained;
    this.delete(topic);
    const size = sizeOf({ topic, payload });
    if (payload.length === 0 || size > messageBytes || this.#bytes + size > bytes) return;
    // A copy, as the payload is a view of all that was read with it.
    this.#byTopic.set(topic, { topic, payload: Buffer.alloc(payload.length, payload), isRetained: true });
    this.#bytes += size;
  }

  delete(topic: string): void {
    this.#bytes -= sizeOf(this.#byTopic.get(topic));
    this.#byTopic.delete(topic);
  }
}
