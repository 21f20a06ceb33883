import type { InterpreterContext } from '../interpreter.ts';
import { STOCK_LIMITS } from '../limits.ts';
import { SHARED_COMMAND } from './topics.ts';

/** For the other retained messages, and for a device that has just connected to subscribe. */
const SETTLE_MS = 1000;
/** Every Shelly of the site answers each. */
const INTERVAL_MS = 10_000;

/**
 * Finds out which of the devices that are online on a site's broker are Gen2. It publishes only where Shellies listen,
 * as nobody knows what a request under another device's prefix would do.
 */
export class Announcer {
  readonly #context: InterpreterContext;
  readonly #asked = new Set<string>();
  #isDue = false;
  #nextAt = 0;

  constructor(context: InterpreterContext) {
    this.#context = context;
  }

  /** Once for each time that a prefix comes online. */
  askAbout(prefix: string): void {
    if (this.#asked.has(prefix) || this.#asked.size >= 4 * STOCK_LIMITS.things) return;
    this.#asked.add(prefix);
    if (this.#isDue) return;
    this.#isDue = true;
    setTimeout(() => this.#ask(), Math.max(SETTLE_MS, this.#nextAt - performance.now())).unref();
  }

  /** It has left, or is known now. Returns whether it had come online. */
  forget(prefix: string): boolean {
    return this.#asked.delete(prefix);
  }

  #ask(): void {
    this.#isDue = false;
    this.#nextAt = performance.now() + INTERVAL_MS;
    this.#context.announce(SHARED_COMMAND, 'announce');
  }
}
