import { fork } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { startFleet } from '../support/fleet.ts';
import { inspect } from '../support/inspector.ts';
import { observe } from '../support/observer.ts';
import type { Context } from '../support/suite.ts';
import { until } from '../support/until.ts';
import type { Order } from './flooder.ts';
import { median, percentile, report, timed } from './report.ts';
import { FLOOD_LIMITS } from '../../src/session/flooding.ts';

const IDLE_SOCKETS = 1000;
/** Long enough for a device that was cut off to get back in. */
const PHASE_MS = FLOOD_LIMITS.pauseMs + 1000;
const REST_MS = 150;

/** `fault` is what the gateway counts when the flood reaches it. */
const FLOODS: Record<string, Pick<Order, 'what' | 'reconnectMs'> & { fault: string }> = {
  'unasked status, reconnecting': { what: 'status', fault: 'MessageRate' },
  'tiny stray DATA': { what: 'tiny', fault: 'PacketRate' },
  'large stray DATA': { what: 'large', fault: 'UnknownStream' },
  pings: { what: 'pings', fault: 'PacketRate' },
  'large stray DATA, reconnecting': { what: 'large', reconnectMs: 100, fault: 'UnknownStream' },
  'pings, reconnecting': { what: 'pings', reconnectMs: 100, fault: 'PacketRate' },
};

export async function flood(context: Context) {
  const fleet = await startFleet(context);
  const memory = await inspect(fleet);
  const untilPods = await observe(context, fleet, 'pods');
  const descriptors = () => readdirSync(`/proc/${fleet.gateway.child.pid}/fd`).length;
  fleet.startAgent(context, await fleet.addDevice('worker'));
  await fleet.nodeReady('worker');

  let jobs = 0;
  async function timeJobs() {
    const samples: number[] = [];
    for (const end = performance.now() + PHASE_MS; performance.now() < end; await sleep(REST_MS)) {
      const name = `job-${jobs++}`;
      samples.push(
        await timed(async () => {
          await fleet.runPod(name, 'worker', 'echo done');
          await untilPods((pods) => pods.get(`default/${name}`)?.status.phase === 'Succeeded');
        }),
      );
      await fleet.remove('pods', name, { gracePeriodSeconds: 0 });
    }
    return samples;
  }

  // The first round warms the gateway up, which would otherwise flatter the ratios.
  await timeJobs();
  const quiet = await timeJobs();
  report('job when quiet, median', median(quiet), 'ms');
  report('job when quiet, 95th percentile', percentile(quiet, 0.95), 'ms');
  const before = await memory();
  let most = 0;

  for (const [index, [name, { fault, ...how }]] of Object.entries(FLOODS).entries()) {
    const faults = () => fleet.metric('motelet_bad_input_total', new RegExp(`"${fault}"`));
    const login = await fleet.addDevice(`flooder-${index}`);
    const faultsBefore = await faults();
    const usual = descriptors();
    const order: Order = { ...how, login, port: fleet.ports.mqtt, idleSockets: IDLE_SOCKETS };
    const flooder = fork(new URL('flooder.ts', import.meta.url), [JSON.stringify(order)]);
    context.defer(() => flooder.kill());
    await once(flooder, 'message');
    const samples = await timeJobs();
    if (descriptors() < IDLE_SOCKETS || (await faults()) === faultsBefore)
      throw new Error(`The flood of ${name} did not reach the gateway`);
    most = Math.max(most, (await memory()).live);
    flooder.kill();
    await until('its sockets to close', () => descriptors() < usual + 10);
    report(`${name}: median against quiet`, median(samples) / median(quiet), '×', { under: 2 });
    report(`${name}: 95th percentile`, percentile(samples, 0.95), 'ms');
    report(`${name}: slowest`, Math.max(...samples), 'ms');
  }

  const after = await memory();
  report('live memory before', before.live, 'MiB');
  report('live memory during the floods, at most', most, 'MiB');
  report('live memory afterwards', after.live, 'MiB');
  // Newly compiled code stays. Keeping 500 bytes of each idle socket would use up the whole allowance.
  report('live memory afterwards, more than before', (100 * (after.live - before.live)) / before.live, '%', {
    under: 5,
  });
  report('resident memory before', before.resident, 'MiB');
  report('resident memory afterwards', after.resident, 'MiB');
}
