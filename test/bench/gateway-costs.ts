import { readdirSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Fleet } from '../support/fleet.ts';
import { until } from '../support/until.ts';

export const LONG_WAIT = { timeoutMs: 900_000 };

/** From the scheduler's own count for each thread, which is finer than a tick. */
function cpuMs({ gateway }: Fleet) {
  const tasks = `/proc/${gateway.child.pid}/task`;
  return readdirSync(tasks).reduce(
    (sum, task) => sum + Number(readFileSync(`${tasks}/${task}/schedstat`, 'utf8').split(' ')[0]) / 1e6,
    0,
  );
}

export function peakBytes({ gateway }: Fleet) {
  return Number(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${gateway.child.pid}/status`, 'utf8'))![1]) * 1024;
}

async function allWrites(fleet: Fleet) {
  return (await fleet.apiWrites()) + (await fleet.metric('motelet_replica_renewals_total'));
}

/** Resolves once so many are online, and no queue has anything left. */
export async function settled(fleet: Fleet, online: number) {
  const isSettled = async () => {
    await sleep(1000);
    return (
      (await fleet.metric('motelet_devices', /online/)) === online &&
      (await fleet.metric('motelet_queue_depth')) + (await fleet.metric('motelet_queue_failing')) === 0
    );
  };
  for (let times = 0; times < 2; times++) await until(`${online} devices to settle`, isSettled, LONG_WAIT);
}

/** The controller manager annotates each new Node, at 20 a second, and first renewals come early. Neither is idleness. */
export async function quiet(fleet: Fleet) {
  for (
    let before = -1, now;
    (now = await fleet.metric('motelet_queue_runs_total', /"nodes"/)) !== before;
    before = now
  )
    await sleep(25_000);
}

/** Per minute, over a whole number of Lease intervals. */
export async function idleCosts(fleet: Fleet, seconds: number) {
  const writes = await allWrites(fleet);
  const cpu = cpuMs(fleet);
  await sleep(seconds * 1000);
  const cpuAfter = cpuMs(fleet);
  const residentBytes = fleet.gateway.residentBytes();
  return {
    cpuMs: ((cpuAfter - cpu) * 60) / seconds,
    writes: (((await allWrites(fleet)) - writes) * 60) / seconds,
    residentBytes,
  };
}
