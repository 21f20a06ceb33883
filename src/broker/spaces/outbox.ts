import type { ConnectedClient, Publication } from '../aedes/contract.ts';
import { BROKER_LIMITS } from '../limits.ts';
import type { Replay } from './retained-messages.ts';
import { payloadOf, sizeOf, store, type StoredMessage } from './stored-message.ts';
import type { Subscriptions } from './subscriptions.ts';

/** Handed to the socket and not yet taken. The gateway's commands and the answers to pings wait only for this much. */
const WINDOW_BYTES = 32 * 1024;
/** So many retained messages are looked at in one iteration of the event loop. */
const STEPS = 1024;
/** What a replay that waits is counted as, beside its filter. */
const REPLAY_BYTES = 1024;

interface WaitingReplay {
  readonly filter: string;
  readonly qos: number;
  readonly replay: Replay;
}

function costOf(entry: StoredMessage | WaitingReplay): number {
  return 'replay' in entry ? entry.filter.length + REPLAY_BYTES : sizeOf(entry);
}

/** What one client is sent of its own space, in order, and as fast as it reads. */
export class Outbox {
  replayedBytes = 0;
  readonly #client: ConnectedClient;
  readonly #subscriptions: Subscriptions;
  readonly #queue: (StoredMessage | WaitingReplay)[] = [];
  #queuedBytes = 0;
  #unsentBytes = 0;
  #resuming: NodeJS.Immediate | undefined;

  constructor(client: ConnectedClient, subscriptions: Subscriptions) {
    this.#client = client;
    this.#subscriptions = subscriptions;
  }

  /** False if it is dropped, as too much waits already. */
  send(message: Publication): boolean {
    if (this.#queue.length > 0 || this.#unsentBytes >= WINDOW_BYTES)
      return this.#hasRoomFor(sizeOf(message)) && this.#enqueue(store(message));
    this.#write(message);
    return true;
  }

  /** The messages stay in their store until their turn, so a replay of any size takes no room. False as for `send`. */
  replay(waiting: WaitingReplay): boolean {
    return this.#hasRoomFor(costOf(waiting)) && this.#enqueue(waiting);
  }

  clear(): void {
    this.#queue.length = 0;
    this.#queuedBytes = 0;
  }

  #hasRoomFor(bytes: number): boolean {
    return this.#queuedBytes + bytes <= BROKER_LIMITS.queuedBytes;
  }

  #enqueue(entry: StoredMessage | WaitingReplay): true {
    this.#queue.push(entry);
    this.#queuedBytes += costOf(entry);
    this.#flush();
    return true;
  }

  #flush(): void {
    for (let steps = 0; !this.#resuming && this.#unsentBytes < WINDOW_BYTES; steps++) {
      const [entry] = this.#queue;
      if (!entry) return;
      if (steps === STEPS) this.#resuming = setImmediate(() => this.#resume());
      else if (this.#advance(entry)) {
        this.#queue.shift();
        this.#queuedBytes -= costOf(entry);
      }
    }
  }

  #resume(): void {
    this.#resuming = undefined;
    this.#flush();
  }

  /** Writes at most one message. Returns whether that entry is finished. */
  #advance(entry: StoredMessage | WaitingReplay): boolean {
    if (!('replay' in entry)) {
      this.#write({ topic: entry.topic, payload: payloadOf(entry), qos: entry.qos, retain: false });
      return true;
    }
    // Zigbee2MQTT listens to its thousands of configs for five seconds only.
    if (!this.#subscriptions.has(entry.filter)) return true;
    const { done = false, value: message } = entry.replay.next();
    if (message) {
      const qos = Math.min(message.qos, entry.qos);
      this.replayedBytes += sizeOf(message);
      this.#write({ topic: message.topic, payload: payloadOf(message), qos, retain: true });
    }
    return done;
  }

  #write(message: Publication): void {
    const bytes = sizeOf(message);
    this.#unsentBytes += bytes;
    this.#client.forward(message, () => {
      this.#unsentBytes -= bytes;
      this.#flush();
    });
  }
}
