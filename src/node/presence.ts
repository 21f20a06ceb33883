import type { Cause } from '../formats/cause.ts';
import { timestamp } from '../kube/objects.ts';
import { printable } from '../protocol/text.ts';
import { MAX_TIMER_MS } from '../protocol/vocabulary.ts';
import type { EdgeDeviceStatus, TimedCause } from '../resources/edge-device.ts';
import type { Instant } from './clock.ts';

export const MISSED_WAKE = 'MissedWake';
const NOT_BACK: Cause = {
  reason: 'GatewayRestarted',
  message: 'the device did not reconnect after the gateway restarted',
};
/** A sleeping device's own timer may run this much slow. */
const SLEEP_DRIFT = 1.1;

/** Whether a device counts as connected. `since` is an RFC 3339 time by the gateway's clock. */
export type Presence = Readonly<
  /** It has never connected. */
  | { state: 'unseen' }
  /** Connected, and it has answered the handshake. */
  | { state: 'online'; since: string }
  /** It was online and may be back in a moment, or sleeps until `wakeBy`. Its Node stays as it is until `offlineAt`. */
  | { state: 'away'; since: string; left: TimedCause; wakeBy?: string; offlineAt: number }
  | { state: 'offline'; since: string; cause: Cause }
>;

/** How long a device that leaves now is waited for. */
export interface Wait {
  now: Instant;
  offlineAfterMs: number;
  /** On top of that, where its absence is not its own doing. Infinity if it is another replica that waits. */
  graceMs: number;
}

export const UNSEEN: Presence = { state: 'unseen' };

/** Online, or away for less than `offlineAfter`. */
export function isPresent({ state }: Presence): boolean {
  return state === 'online' || state === 'away';
}

export function isAsleep(presence: Presence): boolean {
  return presence.state === 'away' && presence.wakeBy !== undefined;
}

function away(
  since: string,
  cause: Cause,
  { now, offlineAfterMs, graceMs }: Wait,
  wakeBy?: string,
): Presence {
  const waitMs = graceMs === Infinity ? Infinity : Math.min(graceMs + offlineAfterMs, MAX_TIMER_MS);
  const left = { ...cause, time: timestamp(now.wallMs) };
  return { state: 'away', since, left, wakeBy, offlineAt: now.monotonicMs + waitMs };
}

function asleep(since: string, wakeAtMs: number, wait: Wait): Presence {
  const wakeBy = timestamp(wakeAtMs);
  const missed = { reason: MISSED_WAKE, message: `it went to sleep, and did not wake by ${wakeBy}` };
  const graceMs = Math.max(wakeAtMs - wait.now.wallMs, wait.graceMs);
  return away(since, missed, { ...wait, graceMs }, wakeBy);
}

/** Carries on from what a gateway stored. */
export function storedPresence(
  { connected, since, lastDisconnect, wakeBy }: NonNullable<EdgeDeviceStatus['connection']>,
  wait: Wait,
): Presence {
  if (!since) return UNSEEN;
  const wakeAtMs = Date.parse(wakeBy ?? '');
  if (!Number.isNaN(wakeAtMs)) return asleep(since, wakeAtMs, wait);
  if (connected) return away(since, NOT_BACK, wait);
  return { state: 'offline', since, cause: lastDisconnect ?? NOT_BACK };
}

export function arrived(presence: Presence, now: Instant): Presence {
  return { state: 'online', since: presence.state === 'away' ? presence.since : timestamp(now.wallMs) };
}

/** Its session has ended. With `sleepMs`, that is as planned. */
export function departed(presence: Presence, cause: Cause, sleepMs: number, wait: Wait): Presence {
  if (presence.state !== 'online') return presence;
  return sleepMs > 0
    ? asleep(presence.since, wait.now.wallMs + Math.min(sleepMs * SLEEP_DRIFT, MAX_TIMER_MS), wait)
    : away(presence.since, cause, wait);
}

/** Its absence turns out not to be its own doing, so the wait begins again. */
export function withGracePeriod(presence: Presence, wait: Wait): Presence {
  return presence.state === 'away' && !presence.wakeBy ? away(presence.since, presence.left, wait) : presence;
}

export function offline({ reason, message, time }: TimedCause): Presence & { cause: TimedCause } {
  return { state: 'offline', since: time, cause: { reason, message: printable(message, 512), time } };
}
