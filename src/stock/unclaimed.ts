import { STOCK_LIMITS } from './limits.ts';
import type { StockMessage } from './message.ts';

const sizeOf = (message: StockMessage | undefined): number =>
  message ? message.topic.length + message.payload.length : 0;

/** The latest messages that no dialect has taken. A value often comes before the description that gives it meaning. */
export class Unclaimed {
  /** Oldest first. */
  readonly #byTopic = new Map<string, StockMessage>();
  #bytes = 0;

  get(topic: string): StockMessage | undefined {
    return this.#byTopic.get(topic);
  }

  values(): Iterable<StockMessage> {
    return this.#byTopic.values();
  }

  put(message: StockMessage): void {
    const { topics, bytes } = STOCK_LIMITS.unclaimed;
    this.delete(message.topic);
    if (sizeOf(message) > bytes / 4) return;
    // A copy, as the payload is a view of all that was read with it.
    const payload = Buffer.alloc(message.payload.length, message.payload);
    this.#byTopic.set(message.topic, { ...message, payload });
    this.#bytes += sizeOf(message);
    for (const oldest of this.#byTopic.keys()) {
      if (this.#byTopic.size <= topics && this.#bytes <= bytes) break;
      this.delete(oldest);
    }
  }

  delete(topic: string): void {
    this.#bytes -= sizeOf(this.#byTopic.get(topic));
    this.#byTopic.delete(topic);
  }
}
