import type { SchedulerLike } from 'rxjs';
import type { EventText } from '../kube/events.ts';
import { timestamp } from '../kube/objects.ts';
import { TokenBucket } from '../protocol/token-bucket.ts';
import { printable } from '../protocol/text.ts';
import type { TimedCause } from '../resources/edge-device.ts';
import type { Cause } from '../formats/cause.ts';

const MAX_PENDING = 8;
/** Anyone can try a device's name, so refusals must not turn into a stream of writes. */
const REFUSAL_INTERVAL_MS = { sameReason: 600_000, otherReason: 2000 };

/** Those that a device causes, on its Node and on all its pods. */
const EVENT_RATE = { burst: 300, perSecond: 0.2 };

const TOO_MANY_EVENTS: Cause = {
  reason: 'TooManyEvents',
  message: `its Events beyond the limit of ${EVENT_RATE.burst}, and then one in ${1 / EVENT_RATE.perSecond} s, are dropped`,
};

/** The Events and refusals that one device causes, limited so that it cannot flood the cluster with them. */
export class Notices {
  /** To be recorded once there is a Node to record them on. */
  readonly pendingEvents: EventText[] = [];
  lastRefusal: TimedCause | undefined;
  readonly #events = new TokenBucket(EVENT_RATE);
  readonly #scheduler: SchedulerLike;
  readonly #onRefusal: () => void;

  constructor(scheduler: SchedulerLike, onRefusal: () => void) {
    this.#scheduler = scheduler;
    this.#onRefusal = onRefusal;
  }

  /** Whether it may cause one more Event. */
  spendEvent(): boolean {
    const isAllowed = this.#events.allows();
    if (!isAllowed) this.refused(TOO_MANY_EVENTS);
    return isAllowed;
  }

  note(type: EventText['type'], reason: string, message: string): void {
    if (this.spendEvent() && this.pendingEvents.push({ type, reason, message }) > MAX_PENDING)
      this.pendingEvents.shift();
  }

  refused({ reason, message }: Cause): void {
    const now = this.#scheduler.now();
    const wait = REFUSAL_INTERVAL_MS[this.lastRefusal?.reason === reason ? 'sameReason' : 'otherReason'];
    if (this.lastRefusal && now - Date.parse(this.lastRefusal.time) < wait) return;
    this.lastRefusal = { reason, message: printable(message, 512), time: timestamp(now) };
    this.#onRefusal();
  }

  /** Takes the one that the cluster shows if it is newer, as any replica may turn the device away. */
  learnRefusal(refusal: TimedCause | undefined): void {
    if (refusal && refusal.time > (this.lastRefusal?.time ?? '')) this.lastRefusal = refusal;
  }
}
