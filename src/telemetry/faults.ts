import { Counter, type Registry } from 'prom-client';
import type { Logger } from './logger.ts';

const WINDOW_MS = 60_000;
const LINES_PER_WINDOW = 60;
const DETAIL_LENGTH = 200;

/** In JSON a control code would take six characters, and `jq -r` would pass it to a terminal. */
const brief = (text: string): string => text.slice(0, DETAIL_LENGTH).replace(/[\p{Cc}\p{Cs}]/gu, '?');

/** Counts what peers do wrong, and logs it so briefly and rarely that they cannot fill a disk. */
export class Faults {
  readonly #log: Logger;
  readonly #counter: Counter<'kind'>;
  readonly #logged = new Set<string>();
  #windowEndsAt = 0;

  constructor(log: Logger, metrics: Registry) {
    this.#log = log;
    this.#counter = new Counter({
      name: 'motelet_bad_input_total',
      help: 'Packets, messages and requests that were refused or dropped, by kind.',
      labelNames: ['kind'],
      registers: [metrics],
    });
  }

  /** `kind` comes from a fixed set. */
  count(kind: string): void {
    this.#counter.inc({ kind });
  }

  /** Counts and logs. `sender` and `detail` may hold anything that the peer sent. */
  report(kind: string, sender: string, detail: string): void {
    this.count(kind);
    if (Date.now() >= this.#windowEndsAt) {
      this.#logged.clear();
      this.#windowEndsAt = Date.now() + WINDOW_MS;
    }
    const fields = { kind, sender: brief(sender), detail: brief(detail) };
    const key = `${kind} ${fields.sender}`;
    if (this.#logged.has(key) || this.#logged.size >= LINES_PER_WINDOW) return;
    this.#logged.add(key);
    this.#log.warn(fields, 'bad input');
  }
}
