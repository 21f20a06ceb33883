import type { StockMessage } from '../../stock/message.ts';
import type { Unclaimed } from '../../stock/unclaimed.ts';

const MAX_BYTES = 64 * 1024;
/** What each counts as, beside its payload. */
const MESSAGE_BYTES = 256;
/** By then a session has been given its Peripherals. */
const KEPT_MS = 15_000;

const sizeOf = ({ payload }: StockMessage): number => MESSAGE_BYTES + payload.length;

/**
 * A device publishes before its session has the Peripherals for plain topics. The latest message on a topic is then
 * not enough, as each may have other keys.
 */
export class EarlyMessages {
  readonly #unclaimed: Unclaimed;
  readonly #timer = setTimeout(() => this.close(), KEPT_MS).unref();
  #superseded: StockMessage[] | undefined = [];
  #bytes = 0;

  constructor(unclaimed: Unclaimed) {
    this.#unclaimed = unclaimed;
  }

  /** Oldest first. None comes without the latest of its topic. */
  values(): StockMessage[] {
    const superseded = this.#superseded?.filter(({ topic }) => this.#unclaimed.get(topic)) ?? [];
    return [...superseded, ...this.#unclaimed.values()];
  }

  superseded(message: StockMessage): void {
    if (!this.#superseded) return;
    this.#superseded.push(message);
    this.#bytes += sizeOf(message);
    while (this.#bytes > MAX_BYTES) this.#bytes -= sizeOf(this.#superseded.shift() as StockMessage);
  }

  close(): void {
    clearTimeout(this.#timer);
    this.#superseded = undefined;
  }
}
