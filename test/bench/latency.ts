import { setTimeout as sleep } from 'node:timers/promises';
import { startFleet } from '../support/fleet.ts';
import { isReady } from '../support/objects.ts';
import { observe } from '../support/observer.ts';
import type { Context } from '../support/suite.ts';
import { WireDevice } from '../support/wire-device.ts';
import { median, percentile, report, timed } from './report.ts';

const SAMPLES = 50;
/** Lets the control plane finish with one sample before the next begins. */
const REST_MS = 150;

export async function latency(context: Context) {
  const fleet = await startFleet(context);
  const untilNodes = await observe(context, fleet, 'nodes');
  const untilPods = await observe(context, fleet, 'pods');

  async function sample(name: string, measure: (index: number) => Promise<number>) {
    const samples: number[] = [];
    for (let index = 0; index < SAMPLES; index++) {
      await sleep(REST_MS);
      samples.push(await measure(index));
    }
    report(`${name}, median`, median(samples), 'ms', { under: 100 });
    report(`${name}, 95th percentile`, percentile(samples, 0.95), 'ms');
  }

  await sample('connect to Ready', async (index) => {
    const login = await fleet.addDevice(`new-${index}`);
    return timed(async () => {
      await new WireDevice(context, login).connect();
      await untilNodes((nodes) => isReady(nodes.get(login.name)));
    });
  });

  fleet.startAgent(context, await fleet.addDevice('agent'));
  await fleet.nodeReady('agent');
  await sample('pod created to Succeeded', (index) =>
    timed(async () => {
      await fleet.runPod(`job-${index}`, 'agent', 'echo done');
      await untilPods((pods) => pods.get(`default/job-${index}`)?.status.phase === 'Succeeded');
    }),
  );
}
