import { randomBytes } from 'node:crypto';
import { addSite, simulate } from '../support/fleet-jobs.ts';
import { startFleet } from '../support/fleet.ts';
import { inspect } from '../support/inspector.ts';
import { hostContainer, isReady } from '../support/objects.ts';
import type { Context } from '../support/suite.ts';
import { report } from './report.ts';

const DEVICES = 200;
const CONFIG_BYTES = 500_000;

/** What the gateway holds for a pod on each device, all of which mount one ConfigMap. */
export async function sharedConfig(context: Context) {
  const fleet = await startFleet(context);
  const holdings = await inspect(fleet);
  const devices = await addSite(fleet, 'site', DEVICES);
  await simulate(context, fleet, devices);
  await fleet.create('configmaps', 'shared', {
    binaryData: { file: randomBytes(CONFIG_BYTES).toString('base64') },
  });
  const before = await holdings();
  for (const { name } of devices)
    await fleet.runPod(`on-${name}`, name, '', {
      containers: [hostContainer('sleep 1000', { volumeMounts: [{ name: 'config', mountPath: '/config' }] })],
      volumes: [{ name: 'config', configMap: { name: 'shared' } }],
    });
  for (const { name } of devices) await fleet.when('pods', `on-${name}`, isReady, 300_000);
  const grown = ((await holdings()).live - before.live) * 2 ** 20;
  report(
    `live memory for each of ${DEVICES} pods, to the ConfigMap's size`,
    grown / DEVICES / CONFIG_BYTES,
    '×',
    { under: 0.1 },
  );
}
