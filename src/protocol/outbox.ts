/** Sends one MQTT payload. With `onAcknowledged` it goes at QoS 1, otherwise at QoS 0. */
export type Publish = (payload: Uint8Array, onAcknowledged?: () => void) => void;

const KIB = 1024;
const WINDOW = { least: 2 * KIB, first: 32 * KIB, most: 2048 * KIB };
const CHUNK = { least: KIB, most: 64 * KIB };
/** How long bulk data may queue on the link in front of a keystroke. */
const QUEUE_DELAY_MS = 100;
/** Chunks this small are likely typed, and may overdraw the window a little. */
const SMALL = { bytes: 256, overdraft: 4 * KIB };
/** After this long with nothing in flight the route may have changed, so it is measured again. */
const IDLE_MS = 10_000;

interface Waiting {
  payload: Uint8Array;
  sent: () => void;
  acknowledged?: () => void;
}

/**
 * One connection's sending side. Control messages go at once. Bulk data is held to a window that
 * keeps the link full and its queue short, so a copy delays neither keystrokes nor pings.
 */
export class Outbox {
  readonly #publish: Publish;
  readonly #now: () => number;
  readonly #waiting: Waiting[] = [];
  readonly #unacknowledged = new Set<Waiting>();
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
    return Math.min(CHUNK.most, Math.max(CHUNK.least, Math.floor(this.#window / 4)));
  }

  get closed(): boolean {
    return this.#closed;
  }

  control(payload: Uint8Array): void {
    if (!this.#closed) this.#publish(payload);
  }

  /**
   * Resolves when the payload has been sent (or acknowledged), or the outbox closed. Streams that
   * each await one chunk at a time take turns.
   */
  data(payload: Uint8Array, until: 'sent' | 'acknowledged' = 'sent'): Promise<void> {
    if (this.#closed) return Promise.resolve();
    return new Promise((resolve) => {
      const entry =
        until === 'sent' ? { payload, sent: resolve } : { payload, sent() {}, acknowledged: resolve };
      if (payload.length <= SMALL.bytes && this.#inFlight < this.#window + CHUNK.most + SMALL.overdraft) {
        this.#send(entry);
      } else {
        this.#waiting.push(entry);
        this.#drain();
      }
    });
  }

  close(): void {
    this.#closed = true;
    for (const entry of [...this.#waiting.splice(0), ...this.#unacknowledged]) {
      entry.sent();
      entry.acknowledged?.();
    }
    this.#unacknowledged.clear();
  }

  #drain(): void {
    for (let entry; this.#inFlight < this.#window && (entry = this.#waiting.shift());) this.#send(entry);
  }

  #send(entry: Waiting): void {
    const sentAt = this.#now();
    if (this.#inFlight === 0 && sentAt - this.#lastAcknowledgedAt > IDLE_MS) {
      this.#shortestTrip = Infinity;
      this.#window = Math.min(this.#window, WINDOW.first);
    }
    const ahead = (this.#inFlight += entry.payload.length);
    this.#unacknowledged.add(entry);
    this.#publish(entry.payload, () => {
      if (!this.#unacknowledged.delete(entry)) return;
      this.#inFlight -= entry.payload.length;
      this.#lastAcknowledgedAt = this.#now();
      this.#resize(ahead, this.#lastAcknowledgedAt - sentAt);
      entry.acknowledged?.();
      this.#drain();
    });
    entry.sent();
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
