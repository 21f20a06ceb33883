import os from 'node:os';
import { bootId } from '../../system/system-info.ts';
import type { Timestamp } from './pod-record.ts';

/** A clock before this was never set. */
const PLAUSIBLE_FROM = Date.UTC(2020, 0);

export function now(): Timestamp {
  return { bootId: bootId(), uptimeMs: Math.round(os.uptime() * 1000), clockMs: Date.now() };
}

/** Across a reboot only the clock can tell; if that was not set, the time since boot is the least it can be. */
export function millisecondsSince(then: Timestamp, moment = now()): number {
  if (then.bootId === moment.bootId) return moment.uptimeMs - then.uptimeMs;
  return Math.max(moment.uptimeMs, then.clockMs < PLAUSIBLE_FROM ? 0 : moment.clockMs - then.clockMs);
}
