import type { Connection } from '../../../broker/connection.ts';

/** Slower than any link, and faster than pings. */
const MIN_BYTES_PER_MS = 0.128;
/** What is assumed of a link while one long packet crosses it, which nothing shows: 8 kbit/s. */
const BLIND_BYTES_PER_MS = 1;
/** MQTT's and TLS's share of a packet. */
const HEADER_BYTES = 128;

export interface Mark {
  at: number;
  bytes: number;
}

/** Tells a link that is busy from one that is stalled. */
export class Progress {
  readonly #connection: Pick<Connection, 'traffic'>;
  #adjustment = 0;
  #blind: { sid: number; until: number } | undefined;

  constructor(connection: Pick<Connection, 'traffic'>) {
    this.#connection = connection;
  }

  mark(): Mark {
    // Counted below MQTT where that can be, so that part of a packet counts.
    return { at: performance.now(), bytes: this.#connection.traffic.received + this.#adjustment };
  }

  hasMovedSince({ at, bytes }: Mark): boolean {
    const now = this.mark();
    return now.bytes - bytes > (now.at - at) * MIN_BYTES_PER_MS || (this.#blind?.until ?? 0) > at;
  }

  acknowledged(bytes: number): void {
    this.#adjustment += bytes;
  }

  /** A packet that a device may send for ever without answering anything. */
  disregard(bytes: number): void {
    this.#adjustment -= bytes + HEADER_BYTES;
  }

  /** A long command leaves in one packet. It counts as moving until it is answered, or for the time that is returned. */
  sendWhole(sid: number, bytes: number): number {
    const now = performance.now();
    this.#blind = { sid, until: Math.max(now, this.#blind?.until ?? 0) + bytes / BLIND_BYTES_PER_MS };
    return this.#blind.until - now;
  }

  answered(sid: number): void {
    if (this.#blind?.sid === sid) this.#blind.until = Math.min(this.#blind.until, performance.now());
  }
}
