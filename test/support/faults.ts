import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import * as assert from 'uvu/assert';
import { Slots } from '../../src/kube/slots.ts';
import type { Fleet } from './fleet.ts';
import type { linkedAgent } from './linked-agent.ts';
import { ending, hostContainer } from './objects.ts';
import { linesOf, sharedDirectory } from './processes.ts';
import type { Context } from './suite.ts';
import { until } from './until.ts';

const AT_ONCE = 40;
const SEED = Number(process.env.MOTELET_TEST_SEED ?? 1);
const BATCH = '/apis/batch/v1/namespaces/default/jobs';
export const FAST_CONTROLLERS = { controllerManager: ['--kube-api-qps=500', '--kube-api-burst=500'] };

/** Whole numbers below `limit`, the same for the same seed. */
function seeded(seed: number) {
  let state = seed;
  return (limit: number) =>
    Math.floor(((state = (Math.imul(state, 1664525) + 1013904223) >>> 0) / 2 ** 32) * limit);
}

const exitCodeOf = (job: number) => (job % 3 === 0 ? 1 + (job % 100) : 0);

export interface Setting {
  jobs: number;
  /** The devices a, b and c. */
  devices: Awaited<ReturnType<typeof linkedAgent>>[];
  gateways: { kill(): Promise<unknown>; start(): Promise<unknown> }[];
}

export const DEVICE_NAMES = ['a', 'b', 'c'];

/** Asserts that each Job runs once with the right exit code and log, while links are cut and processes killed. */
export async function runJobsUnderFaults(
  context: Context,
  fleet: Fleet,
  { jobs, devices, gateways }: Setting,
) {
  const runs = join(sharedDirectory(), 'runs');
  const [duration, random] = [seeded(SEED), seeded(SEED + 1)];
  const faults = { link: 0, agent: 0, gateway: 0 };
  let isCalm = false;

  async function makeTrouble() {
    for (let round = 0; !isCalm; round++) {
      await sleep(100 + random(700));
      const { link, agent } = devices[random(devices.length)]!;
      const fault = round % 12 === 5 ? 'gateway' : random(2) ? 'link' : 'agent';
      const gateway = gateways[faults.gateway % gateways.length]!;
      const downMs = random(1200);
      faults[fault]++;
      await { link: async () => link.cut(), agent: () => agent.kill(), gateway: () => gateway.kill() }[
        fault
      ]();
      await sleep(downMs);
      await {
        link: async () => link.restore(),
        agent: async () => agent.start(),
        gateway: () => gateway.start(),
      }[fault]();
    }
  }

  const trouble = makeTrouble();
  context.defer(() => ((isCalm = true), trouble));
  for (let job = 0; job < jobs; job++) {
    await until('room for more', () => job - linesOf(runs).length < AT_ONCE, { timeoutMs: 120_000 });
    const script = `echo ${job} >> ${runs}; echo begin ${job}; sleep 0.${duration(10)}; echo end ${job} >&2; exit ${exitCodeOf(job)}`;
    const spec = {
      runtimeClassName: 'motelet-default',
      restartPolicy: 'Never',
      containers: [hostContainer(script)],
    };
    await fleet.admin.create(BATCH, {
      metadata: { name: `job-${job}` },
      spec: { backoffLimit: 0, template: { spec } },
    });
  }
  await until('the last to begin', () => linesOf(runs).length >= jobs, { timeoutMs: 120_000 });
  isCalm = true;
  await trouble;
  assert.ok(
    Object.values(faults).every((count) => count > 0),
    JSON.stringify(faults),
  );

  const isSettled = ({ status }: any) =>
    status.conditions?.some(({ type }: any) => type === 'Complete' || type === 'Failed');
  await until(
    'every Job to end',
    async () => (await sleep(500), (await fleet.admin.get<any>(BATCH)).items.every(isSettled)),
    { timeoutMs: 120_000 },
  );
  assert.equal(
    linesOf(runs)
      .map(Number)
      .sort((a, b) => a - b),
    [...Array(jobs).keys()],
  );
  for (const name of DEVICE_NAMES)
    await until(
      'a call to pass',
      async () => (await fleet.kubectl(['exec', name, '--', 'true'])).code === 0,
      { timeoutMs: 90_000 },
    );

  const { items } = await fleet.admin.get<any>('/api/v1/namespaces/default/pods?labelSelector=job-name');
  assert.is(items.length, jobs);
  const slots = new Slots(8);
  const check = async (pod: any) => {
    const job = Number(pod.metadata.labels['job-name'].slice('job-'.length));
    assert.ok(ending(pod), `job ${job} has no exit code: ${JSON.stringify(pod.status)}`);
    const { exitCode, reason } = ending(pod);
    assert.equal([job, exitCode, reason], [job, exitCodeOf(job), exitCodeOf(job) ? 'Error' : 'Completed']);
    const log = await fleet.admin.stream(`/api/v1/namespaces/default/pods/${pod.metadata.name}/log`, {
      silenceMs: 30_000,
    });
    assert.is((await log.toArray()).join(''), `begin ${job}\nend ${job}\n`);
  };
  await Promise.all(items.map((pod: any) => slots.use('lease', () => check(pod))));
  console.log(`Faults with seed ${SEED}: ${JSON.stringify(faults)}`);
}
