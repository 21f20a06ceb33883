import { encodeChunk, MAX_CHUNK, sizeOf, type Chunk } from './chunk.ts';

/** Sends one MQTT payload. With `onAcknowledged` it goes at QoS 1, otherwise at QoS 0. */
export type Publish = (payload: Uint8Array, onAcknowledged?: () => void) => void;

const KIB = 1024;
const WINDOW = { min: 2 * KIB, initial: 8 * KIB, max: 2048 * KIB };
/** With its headers it fills two TCP segments. A smaller one would cost a metered link a fifth more than it carries. */
const MIN_CHUNK = 2680;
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
  onAcknowledged?: () => void;
  /** Takes it back, unless it has left. */
  signal?: AbortSignal;
}

/**
 * One connection's sending side. Control messages go at once. Bulk data is limited to a window that
 * keeps the link full and its queue short, so a copy delays neither keystrokes nor pings.
 */
export class Outbox {
  /** The most payload that the other side, and a broker on the way, can take in one chunk. */
  maxChunk = MAX_CHUNK;
  readonly #publish: Publish;
  readonly #now: () => number;
  readonly #waiting: Waiting[] = [];
  readonly #unacknowledged = new Set<() => void>();
  #inFlight = 0;
  #window = WINDOW.initial;
  #minRttMs = Infinity;
  #lastAcknowledgedAt = 0;
  #closed = false;

  constructor(publish: Publish, now: () => number = () => performance.now()) {
    this.#publish = publish;
    this.#now = now;
  }

  /** The payload size that suits the link's present speed. */
  get chunkSize(): number {
    // One that took longer than the queue delay to send would itself look like a queue.
    const fraction = this.#minRttMs < Infinity ? QUEUE_DELAY_MS / 2 / (this.#minRttMs + QUEUE_DELAY_MS) : 1;
    return Math.min(this.maxChunk, Math.max(MIN_CHUNK, Math.floor(this.#window * Math.min(fraction, 1 / 4))));
  }

  get closed(): boolean {
    return this.#closed;
  }

  control(payload: Uint8Array): void {
    if (!this.#closed) this.#publish(payload);
  }

  /**
   * Resolves when the chunk has been sent (or acknowledged), or the outbox closed. Streams that
   * each await one chunk at a time are served round-robin.
   */
  data(chunk: Chunk, until: Waiting['until'] = 'sent'): Promise<void> {
    if (this.#closed) return Promise.resolve();
    return new Promise((resolve) => {
      const entry = { chunk, until, resolve };
      const mayPass =
        sizeOf(chunk.pieces) <= SMALL.bytes && this.#inFlight < 2 * this.#window + SMALL.overdraft;
      if (mayPass) return this.#send(entry);
      this.#waiting.push(entry);
      this.#drain();
    });
  }

  /** As `data`, for a chunk that nobody has typed, and that is queued however small it is. */
  enqueue(chunk: Chunk, onAcknowledged?: () => void, signal?: AbortSignal): Promise<void> {
    if (this.#closed) return Promise.resolve();
    return new Promise((resolve) => {
      this.#waiting.push({ chunk, until: 'sent', resolve, onAcknowledged, signal });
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

  #send({ chunk, until, resolve, onAcknowledged, signal }: Waiting): void {
    if (signal?.aborted) return resolve();
    const sentAt = this.#now();
    if (this.#inFlight === 0 && sentAt - this.#lastAcknowledgedAt > IDLE_MS) {
      this.#minRttMs = Infinity;
      this.#window = Math.min(this.#window, WINDOW.initial);
    }
    const bytes = encodeChunk(chunk);
    const ahead = (this.#inFlight += bytes.length);
    if (until === 'sent') resolve();
    else this.#unacknowledged.add(resolve);
    this.#publish(bytes, () => {
      if (this.#closed) return;
      this.#inFlight -= bytes.length;
      this.#lastAcknowledgedAt = this.#now();
      this.#resize(bytes.length, ahead, this.#lastAcknowledgedAt - sentAt);
      this.#unacknowledged.delete(resolve);
      resolve();
      onAcknowledged?.();
      this.#drain();
    });
  }

  /** `ahead` bytes, the last `size` of them one packet, crossed the link in `rttMs`. */
  #resize(size: number, ahead: number, rttMs: number): void {
    this.#minRttMs = Math.min(this.#minRttMs, rttMs);
    // On a slow link even the smallest chunk takes longer than the queue delay.
    const wantedDelay = Math.max(QUEUE_DELAY_MS, (1.5 * MIN_CHUNK * rttMs) / ahead);
    const delay = rttMs - this.#minRttMs;
    const fitting = ahead * Math.min(2, (this.#minRttMs + wantedDelay) / Math.max(rttMs, 0.001));
    // With no queue in sight it grows as TCP does, or a long round trip would take minutes to fill.
    const grown = delay < wantedDelay / 4 ? Math.min(this.#window + size / 2, 1.5 * ahead) : 0;
    const window =
      delay > wantedDelay ? Math.max(fitting, this.#window / 2) : Math.max(fitting, grown, this.#window);
    this.#window = Math.min(WINDOW.max, Math.max(WINDOW.min, window));
  }
}
