import * as z from 'zod';
import type { Job } from '../interpreter.ts';
import type { Device } from './device.ts';
import { pause } from './waiting.ts';
import { BOOT, hasBooted, readBoot, type Boot } from './boot.ts';
import { awaitProof, sendOnce } from './proof.ts';

/** Below this, the uptime after a quick restart could not be told from the uptime without one. */
const MIN_UPTIME_SECONDS = 5;
const WAKE = 'deepsleep_wake';

export const RESTART = BOOT.extend({ version: z.literal(1), job: z.literal('restart') });

export function proveRestart(device: Device, before: Boot, job: Job, isTooEarly = false): Promise<void> {
  const look = async (): Promise<boolean> => {
    const reading = await readBoot(device, job.signal);
    const { cause, uptime } = reading.boot;
    // Each wake starts the uptime anew, so there it is the cause that tells.
    if (cause === WAKE || (!(before.cause === WAKE && cause) && !hasBooted(before, reading))) return false;
    job.print(`restarted: its uptime is ${uptime} s, and was ${before.uptime} s`);
    return true;
  };
  return awaitProof(device, { what: 'a new boot', look, isTooEarly }, job.signal);
}

export async function restart(device: Device, job: Job): Promise<void> {
  const { signal } = job;
  let { boot } = await readBoot(device, signal);
  if (boot.uptime < MIN_UPTIME_SECONDS && !device.isSleeper) {
    await pause(device.context, 1000 * (MIN_UPTIME_SECONDS - Math.max(boot.uptime, 0)), signal);
    ({ boot } = await readBoot(device, signal));
  }
  await job.checkpoint({ version: 1, job: 'restart', ...boot });
  // The least that it takes, so that it does not fall asleep first.
  const params = device.isSleeper ? { delay_ms: 500 } : undefined;
  const isAnswered = await sendOnce(device, { method: 'Shelly.Reboot', params }, signal);
  await proveRestart(device, boot, job, isAnswered);
}
