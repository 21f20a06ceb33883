// Whether a device has booted since a given moment. It has no boot counter, only its uptime.
import { randomBytes } from 'node:crypto';
import * as z from 'zod';
import { Refused } from '../errors.ts';
import type { Device } from './device.ts';
import { numberAt, textAt, valueAt } from './components/json.ts';
import { isNoSuchMethod } from './readings.ts';
import { ask, whenPresent } from './requests.ts';

/** Names this process's monotonic clock. */
const CLOCK = randomBytes(6).toString('hex');
/** Uptimes and the device's clock are in whole seconds. */
const ROUNDING_SECONDS = 2;
const DRIFT = 0.001;
/** Between the wall clocks of two replicas. */
const SKEW_SECONDS = 300;

/** Part of a checkpoint, so it is a stored format. */
export const BOOT = z.object({
  uptime: z.number(),
  /** The device's own clock, if that is set. */
  unixtime: z.number().optional(),
  /** Why a sleeping device is awake. */
  cause: z.string().optional(),
  clock: z.string(),
  /** When the reply came, by that clock and by the wall clock. */
  monotonicMs: z.number(),
  wallMs: z.number(),
});
export type Boot = z.infer<typeof BOOT>;

export interface BootReading {
  boot: Boot;
  /** From the request to the reply. The device read its uptime at some point in between. */
  tookMs: number;
}

/** The whole status has the same, for a device that only imitates a Shelly. */
async function readSys(device: Device, signal: AbortSignal): Promise<unknown> {
  try {
    return await ask(device, { method: 'Sys.GetStatus' }, signal);
  } catch (error) {
    if (!isNoSuchMethod(error)) throw error;
    return valueAt(await ask(device, { method: 'Shelly.GetStatus' }, signal), 'sys');
  }
}

export async function readBoot(device: Device, signal: AbortSignal): Promise<BootReading> {
  await whenPresent(device, signal);
  const askedAt = performance.now();
  const status = await readSys(device, signal);
  // A Wall Display's firmware is an app, which can restart alone.
  const uptime = numberAt(status, 'app_uptime') ?? numberAt(status, 'uptime');
  if (uptime === undefined) throw new Refused('the reply to Sys.GetStatus has no uptime');
  const boot = {
    uptime,
    unixtime: numberAt(status, 'unixtime') || undefined,
    cause: textAt(status, 'wakeup_reason', 'boot'),
    clock: CLOCK,
    monotonicMs: performance.now(),
    wallMs: Date.now(),
  };
  return { boot, tookMs: boot.monotonicMs - askedAt };
}

/** At least so long has passed between the two readings, by the best clock that saw both. */
function secondsBetween(before: Boot, { boot: now, tookMs }: BootReading): number {
  if (before.clock === now.clock) return (now.monotonicMs - tookMs - before.monotonicMs) / 1000;
  if (before.unixtime && now.unixtime) return now.unixtime - before.unixtime;
  return (now.wallMs - tookMs - before.wallMs) / 1000 - SKEW_SECONDS;
}

/** Whether its uptime is less than it would be without a boot. A wake from sleep is a boot too. */
export function hasBooted(before: Boot, reading: BootReading): boolean {
  const gained = reading.boot.uptime - before.uptime;
  return gained < 0 || gained < secondsBetween(before, reading) * (1 - DRIFT) - ROUNDING_SECONDS;
}
