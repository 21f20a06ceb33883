import { createHash } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { packageFile } from '../../src/package/package-file.ts';
import { startChild } from '../../src/dev/child.ts';
import { pathOf } from '../../src/kube/paths.ts';
import { encodeBody, encodeEnvelope, MsgKind, wire } from '../../src/protocol/envelope.ts';
import { HOSTEXEC_IMAGE } from '../../src/resources/names.ts';
import { buildExample } from '../devices/c-build.ts';
import { BasicDevice } from '../support/basic-device.ts';
import { createJob, jobShows } from '../support/fleet-jobs.ts';
import { startFleet, type Fleet, type Login } from '../support/fleet.ts';
import { startMosquitto } from '../support/mosquitto.ts';
import { startJsonDevice, startMovingDevice } from '../support/moving-devices.ts';
import { ending, hostContainer, isReady } from '../support/objects.ts';
import { isAlive, linesOf, sharedDirectory, touch, waitFor } from '../support/processes.ts';
import { requirePrograms } from '../support/programs.ts';
import { startBalancer, startReplica, type Replica } from '../support/replicas.ts';
import { suite, type Context } from '../support/suite.ts';
import { startProxy } from '../support/tcp-proxy.ts';
import { until } from '../support/until.ts';
import { Msg, WireDevice } from '../support/wire-device.ts';

const test = suite("basic devices' jobs and logs, from one gateway to the next");
const FLAGS = ['--handover-time=4s', '--failover-after=4s'];
const GONE_AT_ONCE = { connectivity: { offlineAfter: '100ms' } };
const OFFLINE = Buffer.from(
  encodeEnvelope({
    kind: MsgKind.STATE,
    sid: 0,
    complete: true,
    payload: encodeBody(wire.StateMsg, { kind: wire.StateMsg.Kind.OFFLINE }),
  }),
);
const STOP_MS = 30_000;
let fleet: Fleet;

test.before(async (context) => {
  fleet = await startFleet(context);
  await fleet.gateway.stop();
});

/** Each has a disk of its own, which is empty. */
async function newReplica(context: Context, flags: string[] = []) {
  const replica = await startReplica(context, fleet, [...FLAGS, ...flags]);
  context.defer(() => replica.stop(STOP_MS));
  return replica;
}

async function add(name: string, { url }: { url: string }, spec = {}): Promise<Login> {
  const login = await fleet.addDevice(name, name.endsWith('-gone') ? GONE_AT_ONCE : spec);
  await fleet.when('edgedevices', name, ({ status }) => status);
  return { ...login, url };
}

const servedBy = (node: string, { ports }: Replica) =>
  fleet.when('nodes', node, ({ status }) => status.daemonEndpoints.kubeletEndpoint.Port === ports.kubelet);

async function logOf(pod: string, ...flags: string[]) {
  const { stdout, stderr } = await fleet.kubectl(['logs', pod, ...flags]);
  assert.is(stderr, '');
  return stdout;
}

const numbered = (count: number) => Array.from({ length: count }, (_, index) => `${index + 1}\n`).join('');

/** A job that runs until it is told to end, with the code 5. With `counts`, it prints numbers all the while. */
async function startJob(pod: string, node: string, { counts = false, image = '' } = {}) {
  const directory = sharedDirectory();
  const go = join(directory, 'go');
  const runs = join(directory, 'runs');
  const last = join(directory, 'last');
  const work = counts
    ? `n=1; while [ ! -e ${go} ] && [ -d ${directory} ]; do echo $((n += 1)); sleep 0.01; done`
    : `n=1; ${waitFor(go)}`;
  const script = `echo $$$$ >> ${runs}; echo 1; ${work}; echo $((n += 1)); echo $n > ${last}; exit 5`;
  const container = { name: 'main', image, command: ['sh', '-c'], args: [script] };
  await fleet.runPod(pod, node, script, image ? { containers: [container] } : {});
  await fleet.podPhase(pod, 'Running');
  const end = () => touch(go);
  return {
    end,
    pid: Number(await until('its process', () => linesOf(runs)[0])),
    async assertWhole() {
      end();
      const { exitCode, reason } = ending(await fleet.podPhase(pod, 'Failed'));
      assert.equal([pod, exitCode, reason, linesOf(runs).length], [pod, 5, 'Error', 1]);
      assert.is(await logOf(pod), numbered(Number(linesOf(last)[0])));
    },
  };
}

async function startJsonJob(context: Context, login: Login) {
  const device = await startJsonDevice(context, login);
  await fleet.runPod(`${login.name}-job`, login.name, 'true');
  await until('the command', () => device.jobs[0]);
  let count = 0;
  const write = () => device.write(`${++count}\n`);
  write();
  await fleet.podPhase(`${login.name}-job`, 'Running');
  return {
    write,
    async assertWhole() {
      write();
      device.exit(5);
      assert.is(ending(await fleet.podPhase(`${login.name}-job`, 'Failed')).exitCode, 5);
      assert.equal([await logOf(`${login.name}-job`), device.jobs.length], [numbered(count), 1]);
    },
  };
}

/** A finished pod on a device that has since gone, with 1.5 MB of log that does not compress. */
async function leaveFinished(context: Context, login: Login) {
  const will = { topic: `${login.topicNamespace}/status`, payload: OFFLINE };
  const device = await new BasicDevice(context, login).connect({ will });
  const file = join(sharedDirectory(), 'lines');
  const line = (index: number) => `${createHash('sha512').update(String(index)).digest('base64')}\n`;
  const text = Array.from({ length: 17_000 }, (_, index) => line(index)).join('');
  writeFileSync(file, text);
  const pod = `${login.name}-job`;
  await fleet.runPod(pod, login.name, `cat ${file}`);
  await fleet.podPhase(pod, 'Succeeded');
  const last = await logOf(pod, '--timestamps', '--tail=1');
  device.drop();
  if (login.name.endsWith('-gone')) await fleet.when('nodes', login.name, (node) => !isReady(node));
  return {
    text,
    async assertWhole(replica: Replica) {
      await servedBy(login.name, replica);
      assert.ok((await logOf(pod)) === text, 'the finished log is whole');
      assert.is(await logOf(pod, '--timestamps', '--tail=1'), last);
    },
  };
}

const jobLogsIn = async (namespace: string) =>
  (await fleet.admin.get<any>(pathOf('joblogs', { namespace }))).items as any[];

test('a rolling upgrade loses no line and no outcome, whenever a job writes or ends', async (context) => {
  const old = await newReplica(context);
  const logins = await Promise.all(['roll', 'roll-json', 'roll-gone'].map((name) => add(name, old)));
  const [login, jsonLogin, goneLogin] = logins as [Login, Login, Login];
  await startMovingDevice(context, login, () => inGap.end());
  const counter = await startJob('roll-counter', 'roll', { counts: true });
  const early = await startJob('roll-early', 'roll');
  const inGap = await startJob('roll-in-gap', 'roll');
  const json = await startJsonJob(context, jsonLogin);
  const finished = await leaveFinished(context, goneLogin);
  const next = await newReplica(context);
  fleet.startAgent(context, await add('roll-agent', await startBalancer(context, [old, next])));
  const onAgent = await startJob('roll-hostexec', 'roll-agent', { counts: true, image: HOSTEXEC_IMAGE });
  await until('them to meet', async () => (await old.metric('motelet_replicas')) === 2);
  for (const each of logins) each.url = next.url;
  const stopped = old.stop(STOP_MS);
  await until('the stop to begin', () => old.logText().includes('gateway stopping'));
  early.end();
  json.write();
  assert.is((await stopped).code, 0);
  for (const node of ['roll', 'roll-json', 'roll-agent']) await servedBy(node, next);
  for (const job of [counter, early, inGap, json, onAgent]) await job.assertWhole();
  await finished.assertWhole(next);
  assert.equal(await jobLogsIn('motelet-system'), []);
});

function startShellDevice({ defer }: Context, { username, password }: Login, port: number) {
  requirePrograms('mosquitto_sub', 'jq');
  const args = [username, '-h', '127.0.0.1', '-p', String(port), '-P', password];
  const command = packageFile('deploy/examples/shell-device.sh');
  const child = startChild({ name: 'shell', command, args, logFile: join(sharedDirectory(), 'log') });
  defer(() => child.stop(0));
}

test('the shell device works behind a balancer that sends each of its connections to another replica', async (context) => {
  const replicas = [await newReplica(context), await newReplica(context)];
  startShellDevice(context, await add('spread', replicas[0]!), (await startBalancer(context, replicas)).port);
  await fleet.nodeReady('spread');
  for (const code of [3, 4]) {
    await fleet.runPod(`spread-${code}`, 'spread', `echo one; echo two; exit ${code}`);
    assert.is(ending(await fleet.podPhase(`spread-${code}`, 'Failed')).exitCode, code);
    assert.is(await logOf(`spread-${code}`), 'one\ntwo\n');
  }
});

test("the shell device's result counts when it reaches the new replica before its subscription does", async (context) => {
  const old = await newReplica(context);
  const next = await newReplica(context);
  const login = await add('script', old);
  // Like a Service with session affinity, it sends all to one replica for as long as that listens.
  startShellDevice(context, login, (await startBalancer(context, [old, next], 'first')).port);
  await fleet.nodeReady('script');
  const directory = sharedDirectory();
  const runs = join(directory, 'runs');
  await fleet.runPod(
    'script-job',
    'script',
    `echo >> ${runs}; ${waitFor(`${directory}/go`)}; echo done; exit 5`,
  );
  await until('it to start', () => linesOf(runs).length);
  const stopped = old.stop(STOP_MS);
  await until('the stop to begin', () => old.logText().includes('gateway stopping'));
  touch(`${directory}/go`);
  await stopped;
  assert.is(ending(await fleet.podPhase('script-job', 'Failed')).exitCode, 5);
  await servedBy('script', next);
  assert.equal([await logOf('script-job'), linesOf(runs).length], ['done\n', 1]);
});

test('a job on the C client loses no line that is on a slow link when its replica stops', async (context) => {
  const program = await buildExample();
  const old = await newReplica(context);
  const next = await newReplica(context);
  const { username, password } = await add('board', old);
  const link = await startProxy(context, (await startBalancer(context, [old, next], 'first')).port);
  link.delayMs = 100;
  const board = startChild({
    name: 'board',
    command: program,
    args: ['127.0.0.1', String(link.port), username],
    env: { MOTELET_PASSWORD: password },
    logFile: join(sharedDirectory(), 'log'),
  });
  context.defer(() => board.stop());
  const containers = [hostContainer('', { command: ['count', '300', '20', '5'] })];
  await fleet.runPod('board-job', 'board', '', { containers });
  await fleet.podPhase('board-job', 'Running');
  await old.stop(STOP_MS);
  assert.is(ending(await fleet.podPhase('board-job', 'Failed')).exitCode, 5);
  await servedBy('board', next);
  assert.is(await logOf('board-job'), numbered(300));
});

test('the only gateway leaves all in the cluster for one that starts later, which takes it out again', async (context) => {
  const old = await newReplica(context);
  const login = await add('only', old);
  // The next gateway will be waiting for it to return.
  const goneLogin = await add('only-late', old);
  await startMovingDevice(context, login, () => inGap.end());
  const counter = await startJob('only-counter', 'only', { counts: true });
  const inGap = await startJob('only-in-gap', 'only');
  const finished = await leaveFinished(context, goneLogin);
  assert.is((await old.stop(STOP_MS)).code, 0);
  assert.ok((await jobLogsIn('motelet-system')).length > 1, 'it takes several objects');
  const next = await newReplica(context);
  login.url = next.url;
  await servedBy('only', next);
  for (const job of [counter, inGap]) await job.assertWhole();
  await finished.assertWhole(next);
  await until('the parked logs to go', async () => (await jobLogsIn('motelet-system')).length === 0);
});

test('a job that moves between live replicas keeps one whole log, there and back', async (context) => {
  const replicas = [await newReplica(context), await newReplica(context)] as const;
  const login = await add('roamer', replicas[0]);
  const device = await new BasicDevice(context, login).connect();
  const job = await startJob('roamer-job', 'roamer');
  for (const replica of [replicas[1], replicas[0], replicas[1]]) {
    login.url = replica.url;
    await device.connect();
    await servedBy('roamer', replica);
    assert.is(await logOf('roamer-job'), '1\n');
  }
  await job.assertWhole();
});

test('after a crash the last 4 KiB remain in whole lines, behind a mark that says how much is missing', async (context) => {
  const old = await newReplica(context);
  const login = await add('crash', old, { node: { labels: { site: 'crash' } } });
  await startMovingDevice(context, login);
  const finished = await leaveFinished(context, await add('crash-gone', old));
  const quiet = await startJob('crash-quiet', 'crash');
  await createJob(fleet, 'crash', 'echo from the fleet');
  await jobShows(fleet, 'crash', { phase: 'Succeeded' });
  const owners = async () =>
    (await jobLogsIn('default')).map(({ metadata }) => metadata.ownerReferences[0].name);
  await until('the tail of the running job', async () => (await owners()).includes('crash-quiet'));
  assert.equal(
    (await owners()).filter((name) => name.startsWith('crash-crash')),
    [],
  );
  await old.kill();
  const next = await newReplica(context);
  login.url = next.url;
  for (const node of ['crash', 'crash-gone']) await servedBy(node, next);
  await quiet.assertWhole();
  const [, missing, rest] = /^\[motelet: (\d+) bytes .*crashed.*\]\n([^]*)$/.exec(
    await logOf('crash-gone-job'),
  )!;
  assert.equal([rest, finished.text[Number(missing) - 1]], [finished.text.slice(Number(missing)), '\n']);
  assert.ok(rest!.length > 4000 && rest!.length <= 4096, `${rest!.length} bytes remain`);
  assert.is(await logOf('--selector=motelet.dev/fleet-job=crash'), 'from the fleet\n');
});

test('what a running job writes while a crashed gateway is away is marked, and no line is shown in part', async (context) => {
  const old = await newReplica(context);
  const device = await new WireDevice(context, await add('torn', old)).connect();
  const pod = await fleet.runPod('torn-job', 'torn', 'true');
  const { sid } = await until('the command', () => device.execs[0]);
  device.send({ kind: Msg.DATA, sid, seq: 0, payload: Buffer.from('one\ntw') });
  await fleet.when('joblogs', `${pod.metadata.uid}.main.0`, Boolean);
  await fleet.podPhase('torn-job', 'Running');
  await old.kill();
  const next = await newReplica(context);
  device.login.url = next.url;
  await device.connect();
  device.send({ kind: Msg.DATA, sid, seq: 2, payload: Buffer.from('ur\nfive\n') });
  device.fail(sid, { code: 5 }, 3);
  assert.is(ending(await fleet.podPhase('torn-job', 'Failed')).exitCode, 5);
  await servedBy('torn', next);
  assert.match(
    await logOf('torn-job'),
    /^one\n\[motelet: .* lost when the gateway crashed \(1 message\)\]\nfive\n$/,
  );
});

test("a tail goes with its pod, and a role for pods or for Motelet's resources cannot read it", async (context) => {
  const replica = await newReplica(context);
  await new BasicDevice(context, await add('private', replica)).connect();
  await fleet.runPod('private-job', 'private', 'seq 100000; echo hunter$((1 + 1))');
  const pod = await fleet.podPhase('private-job', 'Succeeded');
  assert.not.match(JSON.stringify(pod), 'hunter2');
  const isStored = async () =>
    (await jobLogsIn('default')).some(({ metadata }) => metadata.name.startsWith(pod.metadata.uid));
  assert.ok(await isStored());
  await fleet.kubectl(['create', 'clusterrolebinding', 'tenant', '--clusterrole=admin', '--user=tenant']);
  const rules = [{ apiGroups: ['motelet.dev'], resources: ['*'], verbs: ['*'] }];
  await fleet.admin.create('/apis/rbac.authorization.k8s.io/v1/clusterroles', {
    metadata: { name: 'fleet' },
    rules,
  });
  await fleet.kubectl(['create', 'clusterrolebinding', 'fleet', '--clusterrole=fleet', '--user=tenant']);
  await until(
    'its permissions',
    async () => (await fleet.kubectl(['get', 'edgedevices', '--as=tenant'])).code === 0,
  );
  assert.match((await fleet.kubectl(['get', 'joblogs', '--as=tenant'])).stderr, 'forbidden');
  await fleet.remove('pods', 'private-job');
  await until('the tail to go', async () => !(await isStored()), { timeoutMs: 60_000 });
});

test('through an external broker, no line is lost or doubled when a replica comes and another goes', async (context) => {
  const broker = await startMosquitto(context);
  const old = await newReplica(context, broker.gatewayFlags);
  const names = ['far', 'far-json', 'far-gone', 'far-away'];
  const logins = await broker.admit(await Promise.all(names.map((name) => add(name, old))));
  await startMovingDevice(context, logins[0]!);
  const counter = await startJob('far-counter', 'far', { counts: true });
  const early = await startJob('far-early', 'far');
  const json = await startJsonJob(context, logins[1]!);
  const finished = await leaveFinished(context, logins[2]!);
  // With no will, it is only away when the replica stops, which must not keep that from ending.
  const away = await new BasicDevice(context, logins[3]!).connect();
  await fleet.nodeReady('far-away');
  away.drop();
  const writing = setInterval(json.write, 10);
  context.defer(() => clearInterval(writing));
  const next = await newReplica(context, broker.gatewayFlags);
  await until('it to reach the broker', () => next.logText().includes('connected to the broker'));
  const stopped = old.stop(STOP_MS);
  early.end();
  assert.is((await stopped).code, 0, old.logText());
  for (const node of ['far', 'far-json']) await servedBy(node, next);
  clearInterval(writing);
  assert.ok(isAlive(counter.pid));
  for (const job of [counter, early, json]) await job.assertWhole();
  await finished.assertWhole(next);
});

test.run();
