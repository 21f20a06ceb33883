import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { parse } from 'yaml';
import { HOSTEXEC_IMAGE } from '../../src/resources/names.ts';
import { BasicDevice } from '../support/basic-device.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { example } from '../support/manual.ts';
import { condition, ending, hostContainer, isReady } from '../support/objects.ts';
import { isAlive, linesOf, sharedDirectory, touch, waitFor } from '../support/processes.ts';
import { suite, type Context } from '../support/suite.ts';
import { startProxy } from '../support/tcp-proxy.ts';
import { until } from '../support/until.ts';
import { Msg, WireDevice } from '../support/wire-device.ts';

const test = suite('jobs on basic devices, through outages');
let fleet: Fleet;

test.before(async (context) => {
  fleet = await startFleet(context, {
    controlPlane: { controllerManager: ['--node-monitor-grace-period=4s', '--node-monitor-period=500ms'] },
    gateway: ['--lease-interval=500ms'],
  });
});

async function basicDevice(context: Context, name: string, offlineAfter = '300ms') {
  const device = await new BasicDevice(
    context,
    await fleet.addDevice(name, { connectivity: { offlineAfter } }),
  ).connect();
  await fleet.nodeReady(name);
  return device;
}

/** Starts a job on the device of the same name, which exits with 5 when told to. */
async function startJob(name: string) {
  const directory = sharedDirectory();
  const runs = join(directory, 'runs');
  const go = join(directory, 'go');
  const pod = `${name}-job`;
  await fleet.runPod(pod, name, `echo before; echo $$$$ >> ${runs}; ${waitFor(go)}; echo after; exit 5`);
  const pids = () => readFileSync(runs, 'utf8').trim().split('\n').map(Number);
  await until('the job to start', () => pids()[0]);
  await until('its first line', async () => (await fleet.kubectl(['logs', pod])).stdout === 'before\n');
  return {
    pod,
    pids,
    async end() {
      touch(go);
      await until('the process to end', () => !isAlive(pids()[0]!));
    },
  };
}

async function assertEndsTruly(job: Awaited<ReturnType<typeof startJob>>) {
  await job.end();
  assert.is(ending(await fleet.podPhase(job.pod, 'Failed')).exitCode, 5);
  assert.is((await fleet.kubectl(['logs', job.pod])).stdout, 'before\nafter\n');
  assert.is(job.pids().length, 1);
}

async function assertInterrupted(job: Awaited<ReturnType<typeof startJob>>) {
  const pod = await fleet.podPhase(job.pod, 'Failed');
  assert.equal(
    [pod.status.reason, condition(pod, 'motelet.dev/Interrupted').status],
    ['Interrupted', 'True'],
  );
  assert.is(job.pids().length, 1);
}

test("a pod's Ready follows the link both ways, and the job goes on", async (context) => {
  const device = await basicDevice(context, 'flaky');
  const job = await startJob('flaky');
  device.drop();
  const { status } = await fleet.when('pods', job.pod, (pod) => !isReady(pod));
  assert.equal([status.phase, status.containerStatuses[0].ready], ['Running', false]);
  await device.connect();
  await fleet.when('pods', job.pod, isReady);
  await assertEndsTruly(job);
});

test('a job that ends while the link is down fails as Interrupted, and is not started again', async (context) => {
  const device = await basicDevice(context, 'away');
  const job = await startJob('away');
  device.drop();
  await job.end();
  await fleet.when('pods', job.pod, (pod) => !isReady(pod));
  await device.connect();
  await assertInterrupted(job);
  assert.is(
    (await fleet.kubectl(['logs', job.pod])).stdout,
    'before\n[motelet: an unknown amount of output was lost with the link]\n',
  );
  await fleet.runPod('away-next', 'away', 'true');
  await fleet.podPhase('away-next', 'Succeeded');
});

test("a Job with the manual's failure policy makes no second pod after such an end", async (context) => {
  const device = await basicDevice(context, 'once');
  const directory = sharedDirectory();
  const runs = join(directory, 'runs');
  const go = join(directory, 'go');
  const containers = [hostContainer(`echo $$$$ >> ${runs}; ${waitFor(go)}`)];
  const template = { spec: { nodeName: 'once', restartPolicy: 'Never', containers } };
  const jobs = '/apis/batch/v1/namespaces/default/jobs';
  await fleet.admin.create(jobs, {
    metadata: { name: 'once' },
    spec: { ...parse(example('pods', 'podFailurePolicy')), template },
  });
  const pid = Number(await until('it to start', () => linesOf(runs)[0]));
  device.drop();
  touch(go);
  await until('it to end', () => !isAlive(pid));
  await device.connect();
  const { reason } = await until('the Job to fail', async () =>
    condition(await fleet.admin.get(`${jobs}/once`), 'Failed'),
  );
  assert.equal([reason, linesOf(runs).length], ['PodFailurePolicy', 1]);
});

test('our agent holds the result of a job that ends while the link is down', async (context) => {
  const link = await startProxy(context, fleet.ports.mqtt);
  fleet.startAgent(context, { ...(await fleet.addDevice('holder')), url: `mqtt://127.0.0.1:${link.port}` });
  const job = await startJob('holder');
  link.cut();
  await job.end();
  link.restore();
  await assertEndsTruly(job);
});

test('a job outlives a killed gateway, and runs once', async (context) => {
  const device = await basicDevice(context, 'survivor');
  const job = await startJob('survivor');
  await fleet.gateway.kill();
  await fleet.startGateway();
  await device.connect();
  await assertEndsTruly(job);
});

test('a job that ends while no gateway runs fails as Interrupted', async (context) => {
  const device = await basicDevice(context, 'orphan');
  const job = await startJob('orphan');
  await fleet.gateway.kill();
  await job.end();
  await fleet.startGateway();
  await device.connect();
  await assertInterrupted(job);
});

test('a gateway that restarts on a slow API server stops and deletes nothing', async (context) => {
  const device = await basicDevice(context, 'patient');
  const job = await startJob('patient');
  const { uid } = (await fleet.get('nodes', 'patient')).metadata;
  const api = await startProxy(context, Number(new URL(fleet.plane.server).port));
  api.delayMs = 200;
  const account = {
    namespace: 'motelet-system',
    name: 'motelet-gateway',
    file: join(fleet.directory, 'slow'),
  };
  const kubeconfig = await fleet.plane.writeServiceAccountKubeconfig({
    ...account,
    server: `https://127.0.0.1:${api.port}`,
  });
  await fleet.gateway.stop();
  context.defer(async () => {
    await fleet.gateway.stop();
    await fleet.startGateway();
  });
  const started = fleet.startGateway([`--kubeconfig=${kubeconfig}`]);
  await until('the device to get back in', () => device.connect());
  await started;
  await until('the gateway to ask after the job', () => device.execs.length > 1);
  assert.ok(isAlive(job.pids()[0]!));
  await assertEndsTruly(job);
  assert.is((await fleet.get('nodes', 'patient')).metadata.uid, uid);
});

test('pods that the controller manager marked not ready are Ready again when the device is back', async (context) => {
  const device = await basicDevice(context, 'marked', '1h');
  const job = await startJob('marked');
  await fleet.gateway.kill();
  await fleet.when('nodes', 'marked', (node) => condition(node, 'Ready').status === 'Unknown');
  await fleet.when('pods', job.pod, (pod) => !isReady(pod));
  await fleet.startGateway();
  await device.connect();
  await fleet.nodeReady('marked');
  await fleet.when('pods', job.pod, isReady);
  await assertEndsTruly(job);
});

test('a result that comes while the API server is away is written when it returns', async (context) => {
  await basicDevice(context, 'no-api');
  const job = await startJob('no-api');
  await fleet.plane.stopApiServer();
  await job.end();
  await fleet.plane.startApiServer();
  await assertEndsTruly(job);
});

test('a job is followed on a new link while the API server is away, and loses none of its output', async (context) => {
  const login = await fleet.addDevice('unheard', { connectivity: { offlineAfter: '300ms' } });
  const device = await new WireDevice(context, login).connect();
  await fleet.runPod('unheard-job', 'unheard', 'true');
  const { sid } = await until('the command', () => device.execs[0]);
  device.drop();
  await fleet.when('pods', 'unheard-job', (pod) => !isReady(pod));
  await fleet.plane.stopApiServer();
  await device.connect();
  await until('the gateway to ask after the job', () => device.execs.length > 1);
  for (let seq = 0; seq < 600; seq++) device.send({ kind: Msg.DATA, sid, seq, payload: Buffer.from('x') });
  device.fail(sid, { code: 3 }, 600);
  await fleet.plane.startApiServer();
  assert.is(ending(await fleet.podPhase('unheard-job', 'Failed')).exitCode, 3);
  assert.is((await fleet.kubectl(['logs', 'unheard-job'])).stdout, 'x'.repeat(600));
});

test('a job that the gateway runs on our agent loses no output to a graceful restart', async (context) => {
  fleet.startAgent(context, await fleet.addDevice('graceful'));
  const go = join(sharedDirectory(), 'go');
  const script = `n=0; until [ -e ${go} ]; do echo $((n += 1)); sleep 0.002; done`;
  await fleet.runPod('counter', 'graceful', '', {
    containers: [{ name: 'main', image: HOSTEXEC_IMAGE, command: ['sh', '-c'], args: [script] }],
  });
  const follower = await until('output', async () => (await fleet.kubectl(['logs', 'counter'])).stdout).then(
    () => fleet.spawnKubectl(context, ['logs', '-f', 'counter']),
  );
  await once(follower.stdout, 'data');
  await fleet.gateway.stop();
  await fleet.startGateway();
  touch(go);
  await fleet.podPhase('counter', 'Succeeded');
  const numbers = (await fleet.kubectl(['logs', 'counter'])).stdout.trim().split('\n').map(Number);
  assert.equal(
    numbers,
    numbers.map((_, index) => index + 1),
  );
});

test('a pod for an offline device waits with the reason; if deleted meanwhile, it never runs', async (context) => {
  const device = await basicDevice(context, 'late');
  device.drop();
  await fleet.when('nodes', 'late', (node) => !isReady(node));
  for (const name of ['late-kept', 'late-deleted']) {
    await fleet.runPod(name, 'late', `echo ${name}`);
    await fleet.when('pods', name, ({ status }) => status.reason === 'DeviceOffline');
  }
  await fleet.remove('pods', 'late-deleted');
  await fleet.gone('pods', 'late-deleted');
  await device.connect();
  await fleet.podPhase('late-kept', 'Succeeded');
  assert.equal(
    device.execs.map(({ command }) => command[2]),
    ['echo late-kept'],
  );
});

test('a job that is deleted while the device is away is stopped when it returns', async (context) => {
  const device = await basicDevice(context, 'cancel');
  const job = await startJob('cancel');
  device.drop();
  await fleet.when('nodes', 'cancel', (node) => !isReady(node));
  await fleet.remove('pods', job.pod);
  await device.connect();
  await fleet.gone('pods', job.pod);
  assert.not.ok(isAlive(job.pids()[0]!));
});

test('a job whose grace period ends while the device is away still gets SIGTERM first', async (context) => {
  const device = await basicDevice(context, 'overdue');
  const marks = join(sharedDirectory(), 'marks');
  const script = `trap 'echo term >> ${marks}' TERM; echo up >> ${marks}; while :; do sleep 1 & wait; done`;
  await fleet.runPod('overdue-job', 'overdue', script, { terminationGracePeriodSeconds: 1 });
  await until('the job to start', () => linesOf(marks).length === 1);
  device.drop();
  await fleet.when('nodes', 'overdue', (node) => !isReady(node));
  await fleet.remove('pods', 'overdue-job');
  const { metadata } = await fleet.when('pods', 'overdue-job', (pod) => pod.metadata.deletionTimestamp);
  // The timestamp is in whole seconds.
  await until('the grace period to end', () => Date.now() > Date.parse(metadata.deletionTimestamp) + 1500);
  await device.connect();
  await fleet.gone('pods', 'overdue-job');
  assert.equal(linesOf(marks), ['up', 'term']);
});

test('the start is in the cluster before the device hears of it', async (context) => {
  const device = await new WireDevice(context, await fleet.addDevice('witness')).connect();
  const seen = new Promise<any>(
    (resolve) => (device.onCommand = () => resolve(fleet.get('pods', 'witnessed'))),
  );
  await fleet.runPod('witnessed', 'witness', 'true');
  const [{ containerID }] = (await seen).status.containerStatuses;
  assert.is(containerID, `motelet://${device.execs[0]!.sid}.0`);
});

test('output that is lost is marked in the log, and the exit code behind it still counts', async (context) => {
  const device = await new WireDevice(context, await fleet.addDevice('lossy')).connect();
  await fleet.runPod('gap', 'lossy', 'true');
  const { sid } = await until('the command', () => device.execs[0]);
  device.fail(sid, { code: 9 }, 3);
  device.send({ kind: Msg.DATA, sid, seq: 2, payload: Buffer.from('ur\nfive\n') });
  device.send({ kind: Msg.DATA, sid, seq: 0, payload: Buffer.from('one\ntw') });
  assert.is(ending(await fleet.podPhase('gap', 'Failed')).exitCode, 9);
  assert.is(
    (await fleet.kubectl(['logs', 'gap'])).stdout,
    'one\n[motelet: an unknown amount of output was lost with the link (1 message)]\nfive\n',
  );
});

test('a device that refuses to run commands fails the job, though its error has the code 0', async (context) => {
  const device = await new WireDevice(context, await fleet.addDevice('refuser')).connect();
  device.onCommand = ({ sid }) => device.fail(sid, { kind: 3, description: 'not\u001b[2J supported' });
  await fleet.runPod('refused', 'refuser', 'true');
  const { reason, message } = ending(await fleet.podPhase('refused', 'Failed'));
  assert.equal([reason, message], ['StartError', 'not [2J supported']);
});

test.run();
