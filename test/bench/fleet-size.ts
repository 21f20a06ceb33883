import { setTimeout as sleep } from 'node:timers/promises';
import { startFleet } from '../support/fleet.ts';
import { service } from '../support/motelet.ts';
import { isReady } from '../support/objects.ts';
import type { Context } from '../support/suite.ts';
import { observe } from './observer.ts';
import { report, timed } from './report.ts';

const DEVICES = 500;
/** Longer than the control plane waits for a Lease before it marks a Node. */
const HOLD_MS = 60_000;

const isSchedulable = (node: any) => isReady(node) && node.spec.taints.length === 1;

export async function fleetSize(context: Context) {
  const fleet = await startFleet(context);
  const untilNodes = await observe(context, fleet, 'nodes');
  const flags = [
    `--kubeconfig=${fleet.plane.kubeconfig}`,
    `--url=${fleet.url}`,
    `--devices=${DEVICES}`,
    '--keep',
  ];
  const simulator = service('simulator', ['simulate', ...flags], fleet.directory);
  context.defer(() => simulator.stop());

  const joinMs = await timed(async () => {
    simulator.start();
    await untilNodes((nodes) => [...nodes.values()].filter(isSchedulable).length === DEVICES);
  });
  report(`${DEVICES} simulated devices registered, Ready and schedulable in`, joinMs / 1000, 's');

  let fewest = DEVICES;
  const watching = untilNodes(
    (nodes) => void (fewest = Math.min(fewest, [...nodes.values()].filter(isReady).length)),
    HOLD_MS,
  );
  await Promise.all([watching.catch(() => {}), sleep(HOLD_MS)]);
  report(`fewest Ready in the next ${HOLD_MS / 1000} s`, fewest, 'devices', { atLeast: DEVICES });
  report("the gateway's resident memory", fleet.gateway.residentBytes() / 2 ** 20, 'MiB');
}
