import { runSimulator } from '../../devices/simulator/simulator.ts';
import { wasDelivered } from '../../src/kube/pod-facts.ts';
import { API_VERSION } from '../../src/resources/names.ts';
import type { Fleet, Login } from './fleet.ts';
import { motelet } from './motelet.ts';
import { hostContainer } from './objects.ts';
import { observe } from './observer.ts';
import type { Context } from './suite.ts';
import { until } from './until.ts';

/** Registers `<site>-1` and so on, with the label site. */
export function addSite(fleet: Fleet, site: string, count: number, spec: object = {}): Promise<Login[]> {
  const base = {
    node: { labels: { site: site.split('/').at(-1)! } },
    connectivity: { offlineAfter: '200ms' },
  };
  return Promise.all(
    Array.from({ length: count }, (_, at) => fleet.addDevice(`${site}-${at + 1}`, { ...base, ...spec })),
  );
}

/** Connects simulated devices. `starts` has a device's name for each container that it has started. */
export async function simulate(
  { defer }: Context,
  fleet: Fleet,
  devices: Login[],
  { isBasic = false, starts = [] as string[] } = {},
) {
  const stopping = new AbortController();
  const onStart = (device: string) => starts.push(device.split('/')[1]!);
  const options = { url: devices[0]!.url, devices, version: '0', isBasic, onStart, onChange() {} };
  const running = runSimulator(options, stopping.signal);
  const stop = () => (stopping.abort(), running);
  defer(stop);
  // Any of them may be the last to be written.
  const timeoutMs = 45_000 + 200 * devices.length;
  for (const { username } of devices)
    await fleet.when('edgedevices', username, ({ status }) => status.connection.connected, timeoutMs);
  return { starts, stop };
}

/** A FleetJob, by default for the site of its own name. */
export function createJob(fleet: Fleet, key: string, script: string, { pod, ...spec }: any = {}) {
  const selector = { matchLabels: { site: key.split('/').at(-1) } };
  const template = { spec: { containers: [hostContainer(script)], ...pod } };
  return fleet.create('fleetjobs', key, {
    apiVersion: API_VERSION,
    kind: 'FleetJob',
    spec: { selector, template, ...spec },
  });
}

/** Resolves to the job once its status has these values. */
export function jobShows(fleet: Fleet, key: string, wanted: Record<string, unknown>, timeoutMs?: number) {
  const shown = ({ status }: any) => ({ ...status, reason: status.conditions[0].reason });
  const holds = (job: any) =>
    job.status.observedGeneration === job.metadata.generation &&
    Object.entries(wanted).every(
      ([field, value]) => JSON.stringify(shown(job)[field]) === JSON.stringify(value),
    );
  return fleet.when(
    'fleetjobs',
    key,
    Object.assign(holds, { toString: () => JSON.stringify(wanted) }),
    timeoutMs,
  );
}

/** Runs a job on the site of its name. Resolves to the container's state in the first status that shows a delivery. */
export async function firstRecordedState(context: Context, fleet: Fleet, name: string) {
  const delivered: any[] = [];
  await observe(
    context,
    fleet,
    'pods',
    (pod) => pod.spec.nodeName === `${name}-1` && wasDelivered(pod) && delivered.push(pod),
  );
  await createJob(fleet, name, 'true');
  await jobShows(fleet, name, { phase: 'Succeeded' });
  const { status } = await until('its first status', () => delivered[0]);
  return Object.keys(status.containerStatuses[0].state).join();
}

export async function podsOfJob(fleet: Fleet, name: string): Promise<any[]> {
  return (await fleet.admin.get<any>(`/api/v1/pods?labelSelector=motelet.dev/fleet-job=${name}`)).items;
}

export function asOperator(fleet: Fleet, ...args: string[]) {
  return motelet(args, { env: { KUBECONFIG: fleet.plane.kubeconfig } });
}
