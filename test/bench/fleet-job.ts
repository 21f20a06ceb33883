import { setTimeout as sleep } from 'node:timers/promises';
import type { KubeClient } from '../../src/kube/client.ts';
import { pathOf } from '../../src/kube/paths.ts';
import { createJob, jobShows, podsOfJob } from '../support/fleet-jobs.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { service } from '../support/motelet.ts';
import { observe } from '../support/observer.ts';
import type { Context } from '../support/suite.ts';
import { until } from '../support/until.ts';
import { gatewaysClient, inParallel } from './bare-client.ts';
import { median, report, timed } from './report.ts';

const ONLINE = 800;
const OFFLINE = 200;
const DEVICES = ONLINE + OFFLINE;
const LONG_WAIT = { timeoutMs: 180_000 };

function simulator(context: Context, fleet: Fleet, prefix: string, count: number) {
  const flags = [
    `--kubeconfig=${fleet.plane.kubeconfig}`,
    `--url=${fleet.url}`,
    `--devices=${count}`,
    `--prefix=${prefix}`,
  ];
  const process = service(prefix, ['simulate', ...flags, '--keep', '--verbose'], fleet.directory);
  context.defer(() => process.stop());
  process.start();
  return process;
}

/** With the gateway's account and a job's own pods, in as few writes as a pod can take: it is created, and it has succeeded. */
async function bareClient(client: KubeClient, samples: any[]) {
  await inParallel(DEVICES, async (at) => {
    const { metadata, spec, status } = samples[at];
    const pod = await client.create<any>(pathOf('pods', { namespace: 'default' }), {
      metadata: { name: `bare-${metadata.name}` },
      spec,
    });
    await client.replace(pathOf('pods', pod.metadata, 'status'), { ...pod, status });
  });
}

export async function fleetJob(context: Context) {
  const fleet = await startFleet(context, {
    gateway: ['--lease-interval=10m'],
    controlPlane: { controllerManager: ['--node-monitor-grace-period=1h'] },
  });
  const untilJobs = await observe(context, fleet, 'fleetjobs');
  const connected = (count: number) =>
    until(
      `${count} devices`,
      async () => (await fleet.metric('motelet_devices', /online/)) === count,
      LONG_WAIT,
    );
  const settled = async () => {
    for (let before = -1, now; (now = await fleet.apiWrites()) !== before; before = now) await sleep(2000);
  };
  const on = simulator(context, fleet, 'on', ONLINE);
  const off = simulator(context, fleet, 'off', OFFLINE);
  const starts = () =>
    (on.logText() + off.logText()).split('\n').filter((line) => line.endsWith('echo once'));
  await connected(DEVICES);
  await off.stop();
  await until(
    'them to be offline',
    async () => (await fleet.metric('motelet_devices', /offline/)) === OFFLINE,
    LONG_WAIT,
  );
  await settled();

  await createJob(fleet, 'once', 'echo once', { selector: {} });
  await until('half of them to start', () => starts().length >= ONLINE / 2, LONG_WAIT);
  await fleet.gateway.kill();
  await fleet.startGateway();
  await jobShows(fleet, 'once', { succeeded: ONLINE, waiting: OFFLINE }, LONG_WAIT.timeoutMs);
  off.start();
  await jobShows(fleet, 'once', { phase: 'Succeeded' }, LONG_WAIT.timeoutMs);
  report('devices that ran it, with a fifth offline and a crash', new Set(starts()).size, 'devices', {
    atLeast: DEVICES,
  });
  report('runs beyond the first', starts().length - new Set(starts()).size, 'runs', { under: 1 });

  const client = gatewaysClient(context, fleet);
  const times = { job: [] as number[], bare: [] as number[] };
  for (let round = 0; round < 3; round++) {
    await settled();
    const name = `timed-${round}`;
    times.job.push(
      await timed(async () => {
        await createJob(fleet, name, 'echo hello', { selector: {} });
        await untilJobs((jobs) => jobs.get(`default/${name}`)?.status?.phase === 'Succeeded');
      }),
    );
    await settled();
    const pods = await podsOfJob(fleet, name);
    // Without the gateway, which would run these pods too.
    await fleet.gateway.stop();
    times.bare.push(await timed(() => bareClient(client, pods)));
    await fleet.startGateway();
    await connected(DEVICES);
  }
  report(`a job on ${DEVICES} devices, all online`, median(times.job) / 1000, 's');
  report('a bare client that creates and finishes as many pods', median(times.bare) / 1000, 's');
  report('the one against the other', median(times.job) / median(times.bare), '×', { under: 1.5 });
}
