import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import * as assert from 'uvu/assert';
import { packageFile } from '../../src/package/package-file.ts';
import { Semaphore } from '../../src/kube/semaphore.ts';
import {
  LINK_FAULTS,
  MACHINE_FAULTS,
  TIMEOUT,
  startTroubledDevice,
  type Fault,
  type Scene,
  type TroubledDevice,
} from './fault-kinds.ts';
import type { Fleet, Login } from './fleet.ts';
import { condition, ending, hostContainer } from './objects.ts';
import { linesOf, sharedDirectory } from './processes.ts';
import type { Context } from './suite.ts';
import { until } from './until.ts';

const AT_ONCE = 40;
const SEED = Number(process.env.MOTELET_TEST_SEED ?? 1);
const BATCH = '/apis/batch/v1/namespaces/default/jobs';
const PODS = '/api/v1/namespaces/default/pods';
/** Every kind of fault strikes at least once in so many jobs. */
const JOBS_FOR_A_ROUND = 170;
export const FAST_CONTROLLERS = { controllerManager: ['--kube-api-qps=500', '--kube-api-burst=500'] };

/** Whole numbers below `limit`, the same for the same seed. */
function seeded(seed: number) {
  let state = Math.imul(seed, 0x9e3779b1);
  return (limit: number) =>
    Math.floor(((state = (Math.imul(state, 1664525) + 1013904223) >>> 0) / 2 ** 32) * limit);
}

const exitCodeOf = (job: number) => (job % 3 === 0 ? 1 + (job % 100) : 0);
const isSettled = (job: any) => condition(job, 'Complete') ?? condition(job, 'Failed');

export interface Setting {
  jobs: number;
  logins: Login[];
  gateways: Scene['gateway'][];
}

export function addDevices(fleet: Fleet) {
  const spec = { connectivity: { offlineAfter: '1s' }, pod: { allocatable: 110 } };
  return Promise.all(['a', 'b', 'c'].map((name) => fleet.addDevice(name, spec)));
}

/** Whether the pod was under way at a time when a fault of one of these kinds could lose its outcome. */
function wasAtRisk(pod: any, devices: TroubledDevice[], kinds: string[]) {
  const createdAt = Date.parse(pod.metadata.creationTimestamp);
  const endedAt = Date.parse(condition(pod, 'Ready').lastTransitionTime) + 1000;
  const lastAt = Math.max(
    endedAt,
    Date.parse(condition(pod, 'motelet.dev/Interrupted')?.lastTransitionTime) + 1000 || 0,
    Date.parse(ending(pod)?.finishedAt) + 2000 || 0,
  );
  const { losses } = devices.find(({ name }) => name === pod.spec.nodeName)!;
  return losses.some(({ kind, from, to }) => kinds.includes(kind) && createdAt <= to && lastAt >= from);
}

async function logOf(fleet: Fleet, { metadata }: any) {
  const log = await fleet.admin.stream(`${PODS}/${metadata.name}/log`, { silenceMs: 30_000 });
  return (await log.toArray()).join('');
}

/** Runs the README's job from its file, and resolves to whether it succeeded. */
async function runHello(fleet: Fleet, devices: TroubledDevice[]) {
  const applied = await fleet.kubectl(['create', '-f', packageFile('deploy/examples/hello-job.yaml')]);
  assert.is(applied.code, 0, applied.stderr);
  const job = await until(
    'hello to end',
    () => fleet.admin.get<any>(`${BATCH}/hello`).then((each) => isSettled(each) && each),
    TIMEOUT,
  );
  const { items } = await fleet.admin.get<any>(`${PODS}?labelSelector=controller-uid=${job.metadata.uid}`);
  assert.is(items.length, 1);
  const [pod] = items;
  const hasSucceeded = Boolean(condition(job, 'Complete'));
  if (hasSucceeded) {
    const greets = async () =>
      (await logOf(fleet, pod)).startsWith(`Hello from ${pod.spec.nodeName}, running Linux`);
    await until("hello's greeting", () => wasAtRisk(pod, devices, ['restore']) || greets(), TIMEOUT);
  } else {
    assert.equal([pod.status.reason, condition(job, 'Failed').reason], ['Interrupted', 'PodFailurePolicy']);
  }
  assert.is((await fleet.kubectl(['delete', 'job', 'hello'])).code, 0);
  return hasSucceeded;
}

function jobOf(job: number, directory: string, tenths: number) {
  const script = `${job % 2 ? 'trap "exit 0" TERM;' : ''} echo ${job} >>${directory}/runs; echo begin ${job}
    sleep 0.${tenths}; echo end ${job} >&2; echo ${job} >>${directory}/ends; exit ${exitCodeOf(job)}`;
  const spec = {
    runtimeClassName: 'motelet-default',
    restartPolicy: job % 3 === 1 ? 'OnFailure' : 'Never',
    containers: [hostContainer(script)],
  };
  return { metadata: { name: `job-${job}` }, spec: { backoffLimit: 0, template: { spec } } };
}

/** Resolves to how many jobs were Interrupted, and how many ran twice with a warning. */
async function checkOutcomes(fleet: Fleet, devices: TroubledDevice[], jobs: number, directory: string) {
  const [runs, ends] = ['runs', 'ends'].map((name) => linesOf(join(directory, name)).map(Number)) as [
    number[],
    number[],
  ];
  const { items } = await fleet.admin.get<any>(`${PODS}?labelSelector=job-name,job-name!=hello`);
  assert.is(items.length, jobs);
  const tally = { interrupted: 0, repeated: 0 };
  const check = async (pod: any) => {
    const job = Number(pod.metadata.labels['job-name'].slice('job-'.length));
    const story = `job ${job} on ${pod.spec.nodeName}: ${JSON.stringify(pod.status)}`;
    const runCount = runs.filter((each) => each === job).length;
    if (runCount > 1) tally.repeated++;
    assert.ok(runCount <= 1 || condition(pod, 'motelet.dev/StateRestored'), `${runCount} runs of ${story}`);
    if (pod.status.reason === 'Interrupted') {
      tally.interrupted++;
      return assert.ok(wasAtRisk(pod, devices, ['reboot', 'restore']), `nothing interrupted ${story}`);
    }
    assert.ok(ends.includes(job), `it never came to its end: ${story}`);
    const { exitCode, reason } = ending(pod) ?? {};
    assert.equal([exitCode, reason], [exitCodeOf(job), exitCodeOf(job) ? 'Error' : 'Completed'], story);
    if (!wasAtRisk(pod, devices, ['restore']))
      assert.is(await logOf(fleet, pod), `begin ${job}\nend ${job}\n`, story);
  };
  const slots = new Semaphore(8);
  await Promise.all(items.map((pod: any) => slots.use('lease', () => check(pod))));
  for (const [name, file] of devices.flatMap(({ targets }) => [...targets]))
    assert.equal([name, linesOf(file).length], [name, 1]);
  return tally;
}

/**
 * Asserts that each Job ends with its own exit code and log, or as Interrupted where a reboot or a restore came in its way, and that
 * none runs twice unreported. Faults of the links and of the machines strike side by side, each kind in turn.
 */
export async function runJobsUnderFaults(
  context: Context,
  fleet: Fleet,
  { jobs, logins, gateways }: Setting,
) {
  const devices = await Promise.all(logins.map((login) => startTroubledDevice(context, fleet, login)));
  const directory = sharedDirectory();
  const struck = Object.fromEntries(
    Object.keys({ ...LINK_FAULTS, ...MACHINE_FAULTS }).map((kind) => [kind, 0]),
  );
  const hellos: boolean[] = [];
  let isCalm = false;

  async function makeTrouble(faults: Record<string, Fault>, random: Scene['random']) {
    for (let due: string[] = []; !isCalm;) {
      if (due.length === 0) due = Object.keys(faults);
      await sleep(100 + random(700));
      const [kind] = due.splice(random(due.length), 1) as [string];
      const scene = {
        fleet,
        random,
        device: devices[random(devices.length)]!,
        gateway: gateways[random(gateways.length)]!,
      };
      if (await faults[kind]!(scene)) struck[kind]!++;
    }
  }

  async function createJobs() {
    const duration = seeded(SEED);
    const rounds = Math.ceil(jobs / JOBS_FOR_A_ROUND);
    const progress = () =>
      Object.values(struck).reduce((sum, count) => sum + Math.min(count, rounds), 1) /
      (rounds * Object.keys(struck).length + 1);
    const unsettled = async () =>
      (await fleet.admin.get<any>(`${PODS}?fieldSelector=status.phase=Pending`)).items.length;
    for (let job = 0; job < jobs && !isCalm; job++) {
      // The jobs last until every kind has had its turns.
      await until('more faults', () => isCalm || (job + 1) / jobs <= progress(), TIMEOUT);
      if (job % 10 === 0) await until('room for more', async () => (await unsettled()) < AT_ONCE, TIMEOUT);
      await fleet.admin.create(BATCH, jobOf(job, directory, duration(10)));
      await sleep(duration(200));
    }
    isCalm = true;
  }

  async function greet() {
    while (!isCalm) hellos.push(await runHello(fleet, devices).finally(() => sleep(2000)));
  }

  const lanes = [
    makeTrouble(LINK_FAULTS, seeded(SEED + 1000)),
    makeTrouble(MACHINE_FAULTS, seeded(SEED + 2000)),
    createJobs(),
    greet(),
  ];
  context.defer(() => ((isCalm = true), Promise.allSettled(lanes)));
  await Promise.all(lanes);
  assert.ok(hellos.includes(true), 'the example never succeeded');

  await until(
    'every Job to end',
    async () => (await sleep(500), (await fleet.admin.get<any>(BATCH)).items.every(isSettled)),
    TIMEOUT,
  );
  for (const { name } of devices)
    await until(
      'a call to pass',
      async () => (await fleet.kubectl(['exec', name, '--', 'true'])).code === 0,
      TIMEOUT,
    );
  const tally = await checkOutcomes(fleet, devices, jobs, directory);
  console.log(`Faults with seed ${SEED}: ${JSON.stringify({ ...struck, ...tally, hellos: hellos.length })}`);
}
