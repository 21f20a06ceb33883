// A program of its own, because it needs a network of its own.
import '../support/own-network.ts';
import { setTimeout as sleep } from 'node:timers/promises';
import { BUSYBOX, startBox } from '../support/box.ts';
import { busybox, startContainerFleet } from '../support/container-fleet.ts';
import { observe } from '../support/observer.ts';
import { measure, median, missedTargets, percentile, report, timed } from './report.ts';

const SAMPLES = 20;
/** Lets the engine take one sample's network down before the next begins. */
const REST_MS = 1500;

await measure(async (context) => {
  const fleet = await startContainerFleet(context);
  const box = await startBox(context);
  await fleet.addBoxDevice(context, box, 'box');
  const untilPods = await observe(context, fleet, 'pods');

  const pod = (containers: object[]) => async (name: string) => {
    await fleet.runPod(name, 'box', '', { containers });
    await untilPods((pods) => pods.get(`default/${name}`)?.status.phase === 'Succeeded');
  };
  /** The same work as the agent asks for: on a bridge network, until the output has ended. */
  async function bareEngine(name: string) {
    const body = { Image: BUSYBOX, Cmd: ['sh', '-c', 'echo done'], HostConfig: { NetworkMode: 'bridge' } };
    await box.client.call({ method: 'POST', path: '/containers/create', query: { name }, body });
    const output = await box.client.hijack({
      path: `/containers/${name}/attach`,
      query: { stream: 'true', stdout: 'true' },
    });
    await box.client.call({ method: 'POST', path: `/containers/${name}/start` });
    await output.toArray();
  }
  const subjects = [
    ['container pod created to Succeeded', pod([busybox('echo done')]), { under: 1000 }],
    ['the same with two containers', pod(['a', 'b'].map((name) => busybox('echo done', { name }))), {}],
    ['the bare engine, created to exited', bareEngine, {}],
  ] as const;

  const samples = subjects.map((): number[] => []);
  for (let round = 0; round < SAMPLES; round++) {
    for (const [index, [, work]] of subjects.entries()) {
      await sleep(REST_MS);
      samples[index]!.push(await timed(() => work(`sample-${index}-${round}`)));
    }
  }
  for (const [index, [name, , target]] of subjects.entries()) {
    report(`${name}, median`, median(samples[index]!), 'ms', target);
    report(`${name}, 95th percentile`, percentile(samples[index]!, 0.95), 'ms');
  }
});
process.exit(missedTargets.length === 0 ? 0 : 1);
