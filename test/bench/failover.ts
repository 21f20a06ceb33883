import { setTimeout as sleep } from 'node:timers/promises';
import { createJob, jobShows } from '../support/fleet-jobs.ts';
import { startFleet } from '../support/fleet.ts';
import { isReady } from '../support/objects.ts';
import { observe } from '../support/observer.ts';
import { startBalancer, startReplica } from '../support/replicas.ts';
import type { Context } from '../support/suite.ts';
import { until } from '../support/until.ts';
import { inParallel } from './bare-client.ts';
import { register, startCrowd } from './crowd.ts';
import { LONG_WAIT, settled } from './gateway-costs.ts';
import { report, timed } from './report.ts';

const DEVICES = 2000;
const SERVICES = 500;
/** Longer than the control plane waits for a Lease. */
const HOLD_MS = 60_000;

export async function failover(context: Context) {
  const fleet = await startFleet(context);
  const heir = await startReplica(context, fleet);
  const { url } = await startBalancer(context, [fleet, heir]);
  // So that all of them are on the one that dies, which is also the leader.
  await heir.stop();
  const crowd = startCrowd(context);
  crowd.connect({ url, devices: await register(fleet, 'd', DEVICES) });
  await settled(fleet, DEVICES);
  await heir.startAgain();
  await inParallel(SERVICES, (at) =>
    fleet.runPod(`service-${at}`, `d-${at}`, 'sleep infinity', { restartPolicy: 'Always' }),
  );
  await until('the services to start', () => crowd.starts.length === SERVICES, LONG_WAIT);
  const notReady = new Set<string>();
  await observe(context, fleet, 'nodes', (node) => isReady(node) || notReady.add(node.metadata.name));
  await createJob(fleet, 'once', 'echo once', { selector: {} });
  await until('a part of the job', () => crowd.starts.length >= SERVICES + DEVICES / 4, LONG_WAIT);

  await fleet.gateway.kill();
  const allAt = (replica: Pick<typeof heir, 'metric'>) =>
    until(
      'all to move',
      async () => (await sleep(500), (await replica.metric('motelet_devices', /online/)) === DEVICES),
      LONG_WAIT,
    );
  const [movedMs] = await Promise.all([timed(() => allAt(heir)), sleep(HOLD_MS)]);
  await jobShows(fleet, 'once', { phase: 'Succeeded', succeeded: DEVICES }, LONG_WAIT.timeoutMs);
  report(`with its gateway killed, the last of ${DEVICES} is claimed after`, movedMs / 1000, 's');
  report('Nodes that were ever not Ready', notReady.size, 'Nodes', { under: 1 });
  report('pods restarted, and jobs repeated', crowd.starts.length - SERVICES - DEVICES, 'starts', {
    under: 1,
  });

  await fleet.startGateway();
  const handedMs = await timed(() => Promise.all([heir.stop(60_000), allAt(fleet)]));
  await sleep(HOLD_MS);
  report('with its gateway stopped, after', handedMs / 1000, 's');
  report('Nodes that were ever not Ready, by then', notReady.size, 'Nodes', { under: 1 });
}
