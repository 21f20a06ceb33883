import type { Cause } from '../formats/cause.ts';
import type { EventText } from '../kube/events.ts';
import { timestamp } from '../kube/objects.ts';
import { printable } from '../protocol/text.ts';
import type { TimedCause } from '../resources/edge-device.ts';
import type { Instant } from './clock.ts';

const MAX_PENDING = 8;
/** Anyone can try a device's name, so refusals must not turn into a stream of writes. */
const REFUSAL_INTERVAL_MS = { sameReason: 600_000, otherReason: 2000 };
/** Those that a device causes, on its Node and on all its pods. */
const EVENT_RATE = { burst: 300, intervalMs: 5000 };

const TOO_MANY_EVENTS: Cause = {
  reason: 'TooManyEvents',
  message: `its Events beyond the limit of ${EVENT_RATE.burst}, and then one in ${EVENT_RATE.intervalMs / 1000} s, are dropped`,
};

/** The Events and refusals that one device causes, limited so that it cannot flood the cluster with them. */
export interface Notices {
  /** To be recorded once there is a Node to record them on. */
  readonly pendingEvents: readonly EventText[];
  readonly lastRefusal?: TimedCause;
  /** When the token bucket for its Events will be full again. Only an Event that is allowed moves it. */
  readonly bucketFullAt: number;
}

export const NO_NOTICES: Notices = { pendingEvents: [], bucketFullAt: 0 };

export function withRefusal(notices: Notices, { reason, message }: Cause, { wallMs }: Instant): Notices {
  const last = notices.lastRefusal;
  const waitMs = REFUSAL_INTERVAL_MS[last?.reason === reason ? 'sameReason' : 'otherReason'];
  if (last && wallMs - Date.parse(last.time) < waitMs) return notices;
  return { ...notices, lastRefusal: { reason, message: printable(message, 512), time: timestamp(wallMs) } };
}

/** Takes the one that the cluster shows if it is newer, as any replica may turn the device away. */
export function withStoredRefusal(notices: Notices, stored: TimedCause | undefined): Notices {
  return stored && stored.time > (notices.lastRefusal?.time ?? '')
    ? { ...notices, lastRefusal: stored }
    : notices;
}

/** Takes a token for one Event, or notes that there was none. */
export function withEventSpent(notices: Notices, now: Instant): Notices {
  const bucketFullAt = Math.max(notices.bucketFullAt, now.monotonicMs) + EVENT_RATE.intervalMs;
  const isAllowed = bucketFullAt - now.monotonicMs <= EVENT_RATE.burst * EVENT_RATE.intervalMs;
  return isAllowed ? { ...notices, bucketFullAt } : withRefusal(notices, TOO_MANY_EVENTS, now);
}

export function withEvent(notices: Notices, event: EventText, now: Instant): Notices {
  const spent = withEventSpent(notices, now);
  if (spent.bucketFullAt === notices.bucketFullAt) return spent;
  return { ...spent, pendingEvents: [...spent.pendingEvents, event].slice(-MAX_PENDING) };
}
