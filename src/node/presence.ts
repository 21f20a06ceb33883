import { Subscription, timer, type SchedulerLike } from 'rxjs';
import { timestamp } from '../kube/objects.ts';
import { printable } from '../protocol/text.ts';
import { MAX_TIMER_MS } from '../protocol/vocabulary.ts';
import type { EdgeDeviceStatus, TimedCause } from '../resources/edge-device.ts';
import type { Cause } from '../formats/cause.ts';

export const MISSED_WAKE = 'MissedWake';
const NOT_BACK: Cause = {
  reason: 'GatewayRestarted',
  message: 'the device did not reconnect after the gateway restarted',
};
/** A sleeping device's own timer may run this much slow. */
const SLEEP_DRIFT = 1.1;

/** Whether a device counts as connected. `since` is an RFC 3339 time by the gateway's clock. */
export type Presence =
  /** It has never connected. */
  | { state: 'unseen' }
  /** Connected, and it has answered the request for its status. */
  | { state: 'online'; since: string }
  /** It was online and may be back in a moment, or sleeps until `wakeBy`. Its Node stays as it is. */
  | { state: 'away'; since: string; left: TimedCause; wakeBy?: string }
  | { state: 'offline'; since: string; cause: Cause };

export interface PresenceOptions {
  scheduler: SchedulerLike;
  offlineAfterMs(): number;
  wentOffline(incident: TimedCause): void;
}

/** Takes a device from one Presence to the next, and waits for it when it is away. */
export class PresenceTracker {
  current: Presence = { state: 'unseen' };
  readonly #options: PresenceOptions;
  #offlineTimer = Subscription.EMPTY;

  constructor(options: PresenceOptions) {
    this.#options = options;
  }

  /**
   * Carries on from what another gateway stored. One that was connected has `graceMs` to find us;
   * with Infinity, it is another replica that waits for it.
   */
  restore(
    { connected, since, lastDisconnect, wakeBy }: EdgeDeviceStatus['connection'] = {},
    graceMs: number,
  ): void {
    this.dispose();
    this.current = since
      ? { state: 'offline', since, cause: lastDisconnect ?? NOT_BACK }
      : { state: 'unseen' };
    if (since && wakeBy) this.#awaitWake(since, Date.parse(wakeBy), graceMs);
    else if (connected && since) this.#awaitReturn(since, NOT_BACK, graceMs);
  }

  arrive(): void {
    this.dispose();
    const { current } = this;
    this.current = {
      state: 'online',
      since: current.state === 'away' ? current.since : timestamp(this.#nowMs),
    };
  }

  /** Its link has ended. With `sleepMs`, that is as planned; with `graceMs`, it is not the device's doing. */
  leave(cause: Cause, sleepMs: number, graceMs: number): void {
    if (this.current.state !== 'online') return;
    const { since } = this.current;
    if (sleepMs > 0)
      this.#awaitWake(since, this.#nowMs + Math.min(sleepMs * SLEEP_DRIFT, MAX_TIMER_MS), graceMs);
    else this.#awaitReturn(since, cause, graceMs);
  }

  /** Its absence turns out not to be its own doing. */
  excuse(graceMs: number): void {
    if (this.current.state !== 'away' || this.current.wakeBy) return;
    this.dispose();
    this.#awaitReturn(this.current.since, this.current.left, graceMs);
  }

  giveUp({ reason, message, time = timestamp(this.#nowMs) }: Cause & { time?: string }): void {
    this.dispose();
    const cause = { reason, message: printable(message, 512), time };
    this.current = { state: 'offline', since: time, cause };
    this.#options.wentOffline(cause);
  }

  dispose(): void {
    this.#offlineTimer.unsubscribe();
  }

  get #nowMs(): number {
    return this.#options.scheduler.now();
  }

  #awaitWake(since: string, wakeAt: number, graceMs: number): void {
    const wakeBy = timestamp(wakeAt);
    const missed = { reason: MISSED_WAKE, message: `it went to sleep, and did not wake by ${wakeBy}` };
    this.#awaitReturn(since, missed, Math.max(wakeAt - this.#nowMs, graceMs), wakeBy);
  }

  #awaitReturn(since: string, cause: Cause, extraMs: number, wakeBy?: string): void {
    const left = { ...cause, time: timestamp(this.#nowMs) };
    this.current = { state: 'away', since, left, wakeBy };
    if (extraMs === Infinity) return;
    const delay = Math.min(extraMs + this.#options.offlineAfterMs(), MAX_TIMER_MS);
    this.#offlineTimer = timer(delay, this.#options.scheduler).subscribe(() => this.giveUp(left));
  }
}
