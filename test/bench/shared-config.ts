import { randomBytes } from 'node:crypto';
import { addSite, simulate } from '../support/fleet-jobs.ts';
import { startFleet, type Login } from '../support/fleet.ts';
import { inspect } from '../support/inspector.ts';
import { hostContainer, isReady } from '../support/objects.ts';
import type { Context } from '../support/suite.ts';
import { report } from './report.ts';

const PODS = 200;
const CONFIG_BYTES = 500_000;

/** What the gateway holds for a pod on each device, all of which mount one ConfigMap. */
export async function sharedConfig(context: Context) {
  const fleet = await startFleet(context);
  const holdings = await inspect(fleet);
  const devices = await addSite(fleet, 'site', 2 * PODS);
  await simulate(context, fleet, devices);
  await fleet.create('configmaps', 'shared', {
    binaryData: { file: randomBytes(CONFIG_BYTES).toString('base64') },
  });

  async function costOfPodOn(each: Login[]) {
    const before = await holdings();
    for (const { name } of each)
      await fleet.runPod(`on-${name}`, name, '', {
        containers: [
          hostContainer('sleep 1000', { volumeMounts: [{ name: 'config', mountPath: '/config' }] }),
        ],
        volumes: [{ name: 'config', configMap: { name: 'shared' } }],
      });
    for (const { name } of each) await fleet.when('pods', `on-${name}`, isReady, 300_000);
    return (((await holdings()).live - before.live) * 2 ** 20) / each.length / CONFIG_BYTES;
  }

  // The first also pay for the ConfigMap itself, for buffers and for compiled code.
  report(
    `live memory for each of ${PODS} pods, to the ConfigMap's size`,
    await costOfPodOn(devices.slice(0, PODS)),
    '×',
  );
  report(`for each of ${PODS} more`, await costOfPodOn(devices.slice(PODS)), '×', { under: 0.1 });
}
