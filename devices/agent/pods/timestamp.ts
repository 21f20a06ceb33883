import os from 'node:os';
import { bootId } from '../../system/system-info.ts';
import type { Timestamp } from './pod-record.ts';

/** A clock before this was never set. */
const PLAUSIBLE_FROM = Date.UTC(2020, 0);

export function now(): Timestamp {
  return { bootId: bootId(), uptimeMs: Math.round(os.uptime() * 1000), clockMs: Date.now() };
}

/** Across a reboot only the clock can tell; if that was not set, the time since boot is the least it can be. */
export function millisecondsSince(then: Timestamp, until = now()): number {
  if (then.bootId === until.bootId) return until.uptimeMs - then.uptimeMs;
  return Math.max(until.uptimeMs, then.clockMs < PLAUSIBLE_FROM ? 0 : until.clockMs - then.clockMs);
}
