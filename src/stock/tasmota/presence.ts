/** Tasmota says Online, and only then subscribes. */
const SUBSCRIBE_MS = 1000;
/** A stored Online comes again with each subscription that matches it, and those come together. */
const SAME_ARRIVAL_MS = 10_000;

export interface PresenceListener {
  /** It has connected, or we have not been listening. `isNew` if its earlier connection is known to be gone. */
  arrived(isNew: boolean): void;
  /** A command would reach it from now on. */
  listens(): void;
  left(): void;
}

/** Whether a device is connected, by its LWT and its other messages. */
export class Presence {
  state: 'unknown' | 'subscribing' | 'listening' | 'offline' = 'unknown';
  arrivals = 0;
  readonly #listener: PresenceListener;
  #arrivedAt = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(listener: PresenceListener) {
    this.#listener = listener;
  }

  get isOnline(): boolean {
    return this.state === 'subscribing' || this.state === 'listening';
  }

  /** Its LWT says Online, now. */
  connected(): void {
    this.state = 'subscribing';
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.heard(), SUBSCRIBE_MS).unref();
    this.#arrive(true);
  }

  /** The broker's stored LWT says Online. We get that again after our own link was down. */
  found(): void {
    if (!this.isOnline) return this.heard();
    if (performance.now() - this.#arrivedAt < SAME_ARRIVAL_MS) return;
    this.#arrive(false);
    this.#listener.listens();
  }

  /** It has subscribed, or has sent what it sends only afterwards. */
  heard(): void {
    if (this.state === 'listening') return;
    const wasOnline = this.isOnline;
    clearTimeout(this.#timer);
    this.state = 'listening';
    if (!wasOnline) this.#arrive(false);
    this.#listener.listens();
  }

  lost(): void {
    if (this.state === 'offline') return;
    clearTimeout(this.#timer);
    this.state = 'offline';
    this.#listener.left();
  }

  #arrive(isNew: boolean): void {
    this.arrivals++;
    this.#arrivedAt = performance.now();
    this.#listener.arrived(isNew);
  }
}
