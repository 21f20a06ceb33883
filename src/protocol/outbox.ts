import { LARGEST_CHUNK, PacketPool, sizeOf, type Chunk } from './packet-pool.ts';

/** Sends one MQTT payload. With `onAcknowledged` it goes at QoS 1, otherwise at QoS 0. */
export type Publish = (payload: Uint8Array, onAcknowledged?: () => void) => void;

const KIB = 1024;
const WINDOW = { least: 2 * KIB, first: 32 * KIB, most: 2048 * KIB };
const CHUNK = { least: KIB, most: LARGEST_CHUNK };
/** How long bulk data may queue on the link in front of a keystroke. */
const QUEUE_DELAY_MS = 100;
/** Chunks this small are likely typed, and may overdraw the window a little. */
const SMALL = { bytes: 256, overdraft: 16 * KIB };
/** After this long with nothing in flight the route may have changed, so it is measured again. */
const IDLE_MS = 10_000;

interface Waiting {
  chunk: Chunk;
  until: 'sent' | 'acknowledged';
  resolve: () => void;
}

/**
 * One connection's sending side. Control messages go at once. Bulk data is held to a window that
 * keeps the link full and its queue short, so a copy delays neither keystrokes nor pings.
 */
export class Outbox {
  readonly #publish: Publish;
  readonly #now: () => number;
  readonly #waiting: Waiting[] = [];
  readonly #unacknowledged = new Set<() => void>();
  readonly #pool = new PacketPool();
  #inFlight = 0;
  #window = WINDOW.first;
  #shortestTrip = Infinity;
  #lastAcknowledgedAt = 0;
  #closed = false;

  constructor(publish: Publish, now: () => number = () => performance.now()) {
    this.#publish = publish;
    this.#now = now;
  }

  /** The payload size that suits the link's present speed. */
  get chunkSize(): number {
    // One that took longer than the queue delay to send would itself look like a queue.
    const share =
      this.#shortestTrip < Infinity ? QUEUE_DELAY_MS / 2 / (this.#shortestTrip + QUEUE_DELAY_MS) : 1;
    return Math.min(CHUNK.most, Math.max(CHUNK.least, Math.floor(this.#window * Math.min(share, 1 / 4))));
  }

  get closed(): boolean {
    return this.#closed;
  }

  control(payload: Uint8Array): void {
    if (!this.#closed) this.#publish(payload);
  }

  /**
   * Resolves when the chunk has been sent (or acknowledged), or the outbox closed. Streams that
   * each await one chunk at a time take turns.
   */
  data(chunk: Chunk, until: Waiting['until'] = 'sent'): Promise<void> {
    if (this.#closed) return Promise.resolve();
    return new Promise((resolve) => {
      const mayPass =
        sizeOf(chunk.pieces) <= SMALL.bytes && this.#inFlight < 2 * this.#window + SMALL.overdraft;
      if (mayPass) return this.#send({ chunk, until, resolve });
      this.#waiting.push({ chunk, until, resolve });
      this.#drain();
    });
  }

  close(): void {
    this.#closed = true;
    for (const { resolve } of this.#waiting.splice(0)) resolve();
    for (const resolve of this.#unacknowledged) resolve();
    this.#unacknowledged.clear();
  }

  #drain(): void {
    for (let entry; this.#inFlight < this.#window && (entry = this.#waiting.shift());) this.#send(entry);
  }

  #send({ chunk, until, resolve }: Waiting): void {
    const sentAt = this.#now();
    if (this.#inFlight === 0 && sentAt - this.#lastAcknowledgedAt > IDLE_MS) {
      this.#shortestTrip = Infinity;
      this.#window = Math.min(this.#window, WINDOW.first);
    }
    const { bytes, release } = this.#pool.pack(chunk);
    const ahead = (this.#inFlight += bytes.length);
    if (until === 'sent') resolve();
    else this.#unacknowledged.add(resolve);
    this.#publish(bytes, () => {
      if (this.#closed) return;
      release();
      this.#inFlight -= bytes.length;
      this.#lastAcknowledgedAt = this.#now();
      this.#resize(ahead, this.#lastAcknowledgedAt - sentAt);
      this.#unacknowledged.delete(resolve);
      resolve();
      this.#drain();
    });
  }

  /** `bytes` crossed the link in `trip` ms; at that rate, this window gives the wanted queue delay. */
  #resize(bytes: number, trip: number): void {
    this.#shortestTrip = Math.min(this.#shortestTrip, trip);
    const wantedTrip = this.#shortestTrip + QUEUE_DELAY_MS;
    const fitting = bytes * Math.min(2, wantedTrip / Math.max(trip, 0.001));
    const window = trip > wantedTrip ? Math.max(fitting, this.#window / 2) : Math.max(fitting, this.#window);
    this.#window = Math.min(WINDOW.most, Math.max(WINDOW.least, window));
  }
}
