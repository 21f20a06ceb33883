import { addSite, createJob, jobShows, simulate } from './fleet-jobs.ts';
import type { Fleet } from './fleet.ts';
import type { Context } from './suite.ts';
import { startProxy } from './tcp-proxy.ts';
import { until } from './until.ts';

const TIMEOUT = { timeoutMs: 120_000 };

/** Devices that stay, behind a link that can be cut, and a round of all that comes and goes around them. */
export async function churnAround(context: Context, fleet: Fleet, size: number) {
  const link = await startProxy(context, fleet.ports.mqtt);
  const logins = await addSite(fleet, 'stay', size, { connectivity: { offlineAfter: '2s' } });
  const { starts } = await simulate(
    context,
    fleet,
    logins.map((login) => ({ ...login, url: `mqtt://127.0.0.1:${link.port}` })),
  );
  const allBack = () =>
    until('all to be back', async () => (await fleet.metric('motelet_devices', /online/)) >= size, TIMEOUT);

  async function round(name: string) {
    const visitors = await addSite(fleet, `guest-${name}`, Math.ceil(size / 10));
    const { stop } = await simulate({ defer() {} }, fleet, visitors);
    await fleet.runPod(`nowhere-${name}`, `no-such-node-${name}`, 'true');
    await fleet.runPod(`service-${name}`, visitors[0]!.name, 'sleep infinity');
    await createJob(fleet, `job-${name}`, 'echo hello', { selector: { matchLabels: { site: 'stay' } } });
    link.reset();
    await jobShows(fleet, `job-${name}`, { phase: 'Succeeded', succeeded: size }, TIMEOUT.timeoutMs);
    await fleet.kubectl(['exec', logins[0]!.name, '--', 'true']);
    await stop();
    await Promise.all(visitors.map((visitor) => fleet.remove('edgedevices', visitor.name)));
    await fleet.remove('pods', `nowhere-${name}`, { gracePeriodSeconds: 0 }).catch(() => {});
    await fleet.remove('fleetjobs', `job-${name}`);
    await fleet.admin.delete(
      `/api/v1/namespaces/default/pods?labelSelector=motelet.dev/fleet-job=job-${name}`,
    );
    for (const visitor of visitors) await fleet.gone('nodes', visitor.name);
    await allBack();
  }
  return { link, starts, round, allBack };
}
