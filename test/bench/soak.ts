import { setTimeout as sleep } from 'node:timers/promises';
import { churnAround } from '../support/churn.ts';
import { startFleet } from '../support/fleet.ts';
import { inspect } from '../support/inspector.ts';
import type { Context } from '../support/suite.ts';
import { report } from './report.ts';

const DEVICES = 200;
const MINUTES = Number(process.env.MOTELET_TEST_SOAK_MINUTES ?? 20);
const WARM_UP_ROUNDS = 8;
/** By then what is remembered of those that have left has expired. */
const REST_MS = 70_000;

export async function soak(context: Context) {
  const fleet = await startFleet(context);
  const holdings = await inspect(fleet, { countsTimers: true });
  const { link, starts, round, allBack } = await churnAround(context, fleet, DEVICES);
  let rounds = 0;
  async function troubledRound() {
    await round(String(++rounds));
    if (rounds % 4 === 0) link.cut();
    await sleep(5000);
    link.restore();
    await allBack();
  }
  while (rounds < WARM_UP_ROUNDS) await troubledRound();
  await sleep(REST_MS);
  const before = await holdings();
  for (const half of [1, 2]) {
    for (const endsAt = Date.now() + MINUTES * 30_000; Date.now() < endsAt;) await troubledRound();
    if (half === 2) break;
    await fleet.plane.stopApiServer();
    await sleep(20_000);
    await fleet.plane.startApiServer();
  }
  await sleep(REST_MS);
  const after = await holdings();
  report(`rounds of churn in ${MINUTES} minutes`, rounds - WARM_UP_ROUNDS, 'rounds');
  report('links that began', await fleet.metric('motelet_device_connections_total'), 'links');
  report('jobs that ran twice', starts.length - rounds * DEVICES, 'starts', { under: 1 });
  report(
    `heap and buffers at the end, against ${before.live.toFixed(1)} MiB`,
    (100 * after.live) / before.live,
    '%',
    { under: 105 },
  );
  // Those of requests that are under way come and go.
  report(`timers beyond the ${before.timers} at first`, after.timers - before.timers, 'timers', {
    under: 10,
  });
  report(
    `descriptors beyond the ${before.descriptors} at first`,
    after.descriptors - before.descriptors,
    'more',
    { under: 1 },
  );
}
