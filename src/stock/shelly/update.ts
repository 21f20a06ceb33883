import * as z from 'zod';
import { Refused, Unsupported } from '../errors.ts';
import type { Job, UpdateTarget } from '../interpreter.ts';
import type { Device } from './device.ts';
import { textAt, type Json } from './components/json.ts';
import { readInfo } from './readings.ts';
import { ask } from './requests.ts';
import { BOOT, hasBooted, readBoot } from './boot.ts';
import { awaitProof, sendOnce } from './proof.ts';

const PROGRESS_STEP = 25;
/** As of a version that a device reports. */
const MAX_VERSION_LENGTH = 128;

export const UPDATE = BOOT.extend({
  version: z.literal(1),
  job: z.literal('update'),
  from: z.string(),
  build: z.string().optional(),
  to: z.string().optional(),
});
type Update = z.infer<typeof UPDATE>;

/** By their numbers alone. A release comes after its betas. */
function isOlder(one: string, other: string): boolean {
  const numbers = (version: string): string => version.split('-', 1)[0] as string;
  return numbers(one).localeCompare(numbers(other), 'en', { numeric: true }) < 0;
}

/** Undefined if there is nothing to install. */
async function chooseStage(
  device: Device,
  from: string,
  to: string | undefined,
  job: Job,
): Promise<Json | undefined> {
  const known = device.isSleeper ? device.connection?.sys?.offered : undefined;
  // One that sleeps has no time to check again.
  const offers =
    known && known === (to ?? known)
      ? { stable: { version: known } }
      : await ask(device, { method: 'Shelly.CheckForUpdate' }, job.signal);
  const offered = (stage: string): string | undefined => textAt(offers, stage, 'version');
  const stable = offered('stable');
  if (to !== undefined) {
    const stage = ['stable', 'beta'].find((each) => offered(each) === to);
    if (stage) return { stage };
    throw new Unsupported(
      `it has ${from}, and is offered ${stable ?? 'no stable update'}, not ${to}; give --url`,
    );
  }
  // A device on a beta is offered the last release, and a Wall Display the one that it has.
  if (stable && stable !== from && !isOlder(stable, from)) return { stage: 'stable' };
  job.print(`not updated: it has ${from}, and finds no newer stable firmware`);
  return undefined;
}

export function proveUpdate(device: Device, before: Update, job: Job, isTooEarly = false): Promise<void> {
  const { from, to } = before;
  let printed = 0;
  const watch = (): void => {
    const { error, percent = 0 } = device.ota;
    if (error) throw new Refused(`the update has failed: ${error}`);
    if (percent < printed + PROGRESS_STEP || percent > 100) return;
    printed = percent;
    job.print(`downloaded ${percent}%`);
  };
  const look = async (): Promise<boolean> => {
    // In this order, so that a version that is read after a boot is that boot's.
    const reading = await readBoot(device, job.signal);
    const { firmware, build } = await readInfo(device, job.signal);
    const isNew = firmware !== from || (to === undefined && build !== before.build);
    if (isNew && to !== undefined && firmware !== to) throw new Refused(`it now has ${firmware}, not ${to}`);
    if (isNew) {
      job.print(`updated from ${from} to ${firmware === from ? `its build ${build}` : firmware}`);
      return true;
    }
    watch();
    if (hasBooted(before, reading)) throw new Refused(`it has started again, and still has ${from}`);
    return false;
  };
  return awaitProof(
    device,
    { what: `the firmware ${to ?? `after ${from}`}`, look, watch, isTooEarly },
    job.signal,
  );
}

export async function update(device: Device, { url, version: to }: UpdateTarget, job: Job): Promise<void> {
  const { signal } = job;
  if (to !== undefined && to.length > MAX_VERSION_LENGTH)
    throw new Unsupported(`a version has at most ${MAX_VERSION_LENGTH} characters`);
  const [{ boot }, { firmware: from, build }] = await Promise.all([
    readBoot(device, signal),
    readInfo(device, signal),
  ]);
  if (from === to) return job.print(`it has ${from} already`);
  const params = url === undefined ? await chooseStage(device, from, to, job) : { url };
  if (!params) return;
  const before = { version: 1, job: 'update', ...boot, from, build, to } as const;
  await job.checkpoint(before);
  device.ota = {};
  const isAnswered = await sendOnce(device, { method: 'Shelly.Update', params }, signal);
  await proveUpdate(device, before, job, isAnswered);
}
