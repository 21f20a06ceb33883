// The proof of a new boot, for a host that may have missed the device's INFO messages.
import * as z from 'zod';
import { objectOf, textOf, type Json } from './json.ts';

/** What `Status 1` says of the present boot. It is part of a checkpoint, and so a stored format. */
export const BOOT = z
  .object({ bootCount: z.number(), uptimeSeconds: z.number(), startedAt: z.string(), isWake: z.boolean() })
  .partial();

export type Boot = z.infer<typeof BOOT>;

/** Tasmota counts a boot once it has lasted ten seconds. */
const COUNTED_AFTER_SECONDS = 12;

/** From `3T04:05:06`. */
function secondsOf(uptime: string | undefined): number | undefined {
  const [, days, hours, minutes, seconds] = /^(\d+)T(\d+):(\d+):(\d+)$/.exec(uptime ?? '')?.map(Number) ?? [];
  return days === undefined
    ? undefined
    : ((days * 24 + Number(hours)) * 60 + Number(minutes)) * 60 + Number(seconds);
}

export function bootIn(json: Json): Boot {
  const { BootCount, Uptime, StartupUTC, RestartReason } = objectOf(json.StatusPRM);
  return {
    bootCount: typeof BootCount === 'number' ? BootCount : undefined,
    uptimeSeconds: secondsOf(textOf(Uptime)),
    // Empty, or in 1970, until its clock is set.
    startedAt: /^2\d{3}-[\d:T-]{14}/.exec(textOf(StartupUTC) ?? '')?.[0],
    isWake: /deep.?sleep/i.test(textOf(RestartReason) ?? ''),
  };
}

/** A wake from deep sleep is none: it would have come without the command. */
export function isNewBoot(before: Boot, now: Boot): boolean {
  if (now.isWake) return false;
  const { uptimeSeconds, bootCount = Infinity, startedAt } = before;
  const ownCount = (uptimeSeconds ?? Infinity) < COUNTED_AFTER_SECONDS ? bootCount + 1 : bootCount;
  return (
    before.isWake === true ||
    (now.bootCount ?? 0) > ownCount ||
    (now.uptimeSeconds ?? Infinity) < (uptimeSeconds ?? 0) ||
    Date.parse(`${now.startedAt}Z`) > Date.parse(`${startedAt}Z`) + 1000
  );
}
