import { createHash, randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import mqtt from 'mqtt';
import * as assert from 'uvu/assert';
import { motelet as wire } from '#wire';
import { packageFile } from '../../src/package/package-file.ts';
import { startChild } from '../../src/dev/child.ts';
import { DELIVERED_CONDITION } from '../../src/kube/pod-facts.ts';
import { CmdKind, encodeBody, encodeEnvelope } from '../../src/protocol/envelope.ts';
import { BasicDevice } from '../support/basic-device.ts';
import {
  addSite,
  asOperator,
  createJob,
  firstRecordedState,
  jobShows,
  simulate,
} from '../support/fleet-jobs.ts';
import { startFleet, type Fleet, type Login } from '../support/fleet.ts';
import { gitOf, manifest } from '../support/manifests.ts';
import { startMosquitto, type Mosquitto } from '../support/mosquitto.ts';
import { motelet } from '../support/motelet.ts';
import { ending, isReady, path } from '../support/objects.ts';
import { observe } from '../support/observer.ts';
import { linesOf, sharedDirectory } from '../support/processes.ts';
import { cuttableApi, startReplica, type Replica } from '../support/replicas.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';
import { Msg, WireDevice } from '../support/wire-device.ts';
import { incident } from '../support/wire-fleet.ts';

const test = suite('an external broker');
let fleet: Fleet;
let broker: Mosquitto;
let replicas: Replica[];
let logins: Record<string, Login>;

const state = (kind: 'ONLINE' | 'OFFLINE') =>
  Buffer.from(
    wire.Msg.encode({
      kind: Msg.STATE,
      complete: true,
      payload: wire.StateMsg.encode({ kind: wire.StateMsg.Kind[kind] }).finish(),
    }).finish(),
  );
const phase = (name: string, wanted: string, timeoutMs?: number) =>
  fleet.when('edgedevices', name, ({ status }) => status.phase === wanted, timeoutMs);
const crowd = () => Object.values(logins).filter(({ name }) => name.startsWith('sim'));

test.before(async (context) => {
  broker = await startMosquitto(context);
  fleet = await startFleet(context);
  const quick = { connectivity: { offlineAfter: '500ms' } };
  const all = await Promise.all(
    ['agent', 'stale', 'arhat', 'shell', 'revoked', 'spy', 'moved', 'overlap'].map((name) =>
      fleet.addDevice(name, quick),
    ),
  );
  all.push(...(await addSite(fleet, 'sim', 20)), ...(await addSite(fleet, 'recorded', 1)));
  logins = Object.fromEntries((await broker.admit(all)).map((login) => [login.name, login]));
  await fleet.gateway.stop();
  const stale = await mqtt.connectAsync(logins.stale!.url, {
    username: 'default/stale',
    password: logins.stale!.password,
  });
  await stale.publishAsync('motelet/default/stale/status', state('ONLINE'), { retain: true, qos: 1 });
  await stale.endAsync();
  replicas = [];
  for (const version of ['3.1.1', '5'])
    replicas.push(
      await startReplica(context, fleet, [
        ...broker.gatewayFlags,
        `--broker-protocol=${version}`,
        '--failover-after=4s',
      ]),
    );
});

test('our agent works through it over TLS, and its will and its goodbye are told apart', async (context) => {
  await fleet.patch('edgedevices', 'agent', { spec: { auth: { passwordHashes: [] } } });
  const login = { ...logins.agent!, url: `mqtts://127.0.0.1:${broker.ports.devices}` };
  const agent = fleet.startAgent(context, login, ['--allow=host,exec', `--ca-file=${broker.caFile}`]);
  await fleet.runPod('hello', 'agent', 'echo hello');
  await fleet.podPhase('hello', 'Succeeded');
  assert.is((await fleet.kubectl(['logs', 'hello'])).stdout, 'hello\n');
  const input = randomBytes(8 * 2 ** 20);
  const { bytes } = await fleet.kubectl(['exec', '-i', 'agent', '--', 'cat'], { input });
  assert.is(
    createHash('sha256').update(bytes).digest('hex'),
    createHash('sha256').update(input).digest('hex'),
  );
  await agent.kill();
  await phase('agent', 'Unknown');
  agent.start();
  await phase('agent', 'Running');
  await agent.stop();
  await phase('agent', 'Offline');
});

test('a retained state makes no device Ready, and neither it nor a late will keeps one from being so', async (context) => {
  const login = logins.arhat!;
  const will = {
    topic: `${login.topicNamespace}/status`,
    payload: state('OFFLINE'),
    retain: true,
    qos: 1 as const,
  };
  const device = await new BasicDevice(context, login).connect({ will });
  await device.client.publishAsync(will.topic, state('ONLINE'), { retain: true });
  await phase('arhat', 'Running');
  const greetings = () => device.commands.filter(({ payload }) => payload.length > 0).length;
  const before = greetings();
  await device.client.publishAsync(will.topic, will.payload, { retain: true });
  await until('it to be greeted again', () => greetings() > before);
  await fleet.runPod('after-will', 'arhat', 'echo here');
  await fleet.podPhase('after-will', 'Succeeded');
  device.drop();
  assert.match(await incident(fleet, 'arhat', 'lastDisconnect', 'ConnectionLost'), 'will');
  assert.is((await fleet.get('edgedevices', 'stale')).status.phase, 'Pending');
});

test('the gateways divide the devices, and neither a restart of the broker nor the death of one makes a Node NotReady', async (context) => {
  const { starts } = await simulate(context, fleet, crowd());
  const shares = () => Promise.all(replicas.map(({ metric }) => metric('motelet_devices', /online/)));
  await until('both to have some', async () => (await shares()).every((count) => count > 0));
  for (const { name } of crowd()) await fleet.nodeReady(name);
  const notReady: string[] = [];
  await observe(
    context,
    fleet,
    'nodes',
    (node) => node.metadata.name.startsWith('sim') && !isReady(node) && notReady.push(node.metadata.name),
  );
  await createJob(fleet, 'sim', 'sleep 0.3', { rollout: { maxConcurrent: 2 } });
  await until('a part of the job', () => starts.length >= 4);
  await broker.stop();
  await until('them to be away', async () => (await shares()).join() === '0,0');
  await broker.start();
  await until('more of the job', () => starts.length >= 10);
  await replicas[0]!.kill();
  await jobShows(fleet, 'sim', { phase: 'Succeeded', succeeded: 20 }, 60_000);
  await replicas[0]!.startAgain();
  await until('both to have some again', async () => (await shares()).every((count) => count > 0));
  assert.equal(
    starts.toSorted(),
    crowd()
      .map(({ name }) => String(name))
      .sort(),
  );
  assert.equal(notReady, []);
});

test("a replica that has lost the API server leaves its successor's pods alone", async (context) => {
  const { api, flag } = await cuttableApi(context, fleet);
  const holder = (ids: string[]) =>
    fleet.when(
      'edgedevices',
      'moved',
      ({ status }) => ids.includes(status.connection.gateway) && status.connection.connected,
      40_000,
    );
  const agent = fleet.startAgent(context, logins.moved!);
  for (const replica of replicas) await replica.stop();
  const lonely = await startReplica(context, fleet, [...broker.gatewayFlags, '--failover-after=4s', flag]);
  await holder([lonely.id]);
  api.cut();
  for (const replica of replicas) await replica.startAgain();
  await holder(replicas.map(({ id }) => id));
  await fleet.runPod('survivor', 'moved', 'sleep 600');
  await fleet.podPhase('survivor', 'Running');
  await agent.kill();
  agent.start();
  await until(
    'it to be back',
    async () => (await fleet.kubectl(['exec', 'survivor', '--', 'sleep', '1'])).code === 0,
  );
  // On a fast machine, all of that can be over before its Lease has lapsed.
  await until('the leader to remove that Lease', async () => {
    const { items } = await fleet.admin.get<any>(
      '/apis/coordination.k8s.io/v1/namespaces/motelet-system/leases',
    );
    return !items.some(({ metadata }) =>
      metadata.annotations?.['motelet.dev/replica']?.includes(`"${lonely.id}"`),
    );
  });
  api.restore();
  await until('it to recover', () => lonely.logText().includes('back in touch'));
  await until(
    'the pod to be there',
    async () => (await fleet.kubectl(['exec', 'survivor', '--', 'true'])).code === 0,
  );
});

test('a pod that the last replica started after this one had listed the pods is not written off', async (context) => {
  const login = logins.overlap!;
  fleet.startAgent(context, login);
  await fleet.runPod('listed', 'overlap', 'true');
  await fleet.podPhase('listed', 'Succeeded');
  const runs = join(sharedDirectory(), 'runs');
  const script = `echo ran >> ${runs}; until [ -e ${runs}.end ]; do sleep 0.1; done; exit 7`;
  // Unbound for now, so that no gateway sends it.
  const { uid } = (await fleet.runPod('unheard', '', script, { schedulerName: 'none' })).metadata;
  const last = await mqtt.connectAsync(login.url, { username: 'motelet-gateway', password: 'sesame' });
  context.defer(() => last.endAsync());
  const send = (kind: CmdKind, payload: Uint8Array) =>
    last.publishAsync(
      `${login.topicNamespace}/cmd`,
      Buffer.from(encodeEnvelope({ kind, sid: kind, complete: true, payload })),
    );
  const containers = [{ name: 'main', command: ['sh', '-c', script] }];
  const restartPolicy = wire.PodSpec.RestartPolicy.NEVER;
  const spec = encodeBody(wire.PodSpec, {
    uid,
    namespace: 'default',
    name: 'unheard',
    restartPolicy,
    containers,
  });
  await send(CmdKind.POD_PUT, encodeBody(wire.PodPutCmd, { spec }));
  await until('it to start', async () => {
    await send(CmdKind.POD_START, encodeBody(wire.PodRef, { uid }));
    return linesOf(runs).length;
  });
  await fleet.admin.patch(path('pods', 'unheard', 'status'), 'merge', {
    status: { conditions: [{ type: DELIVERED_CONDITION, status: 'True' }] },
  });
  await fleet.admin.create(path('pods', 'unheard', 'binding'), {
    metadata: { name: 'unheard' },
    target: { name: 'overlap' },
  });
  const { status } = await fleet.when('pods', 'unheard', (pod) => pod.status.phase !== 'Pending');
  assert.is(status.phase, 'Running', status.message);
  writeFileSync(`${runs}.end`, '');
  assert.is(ending(await fleet.podPhase('unheard', 'Failed')).exitCode, 7);
  assert.equal(linesOf(runs), ['ran']);
});

test("a fleet job's pod is on record before it starts, so that no other replica can take it for unused", async (context) => {
  const { starts } = await simulate(context, fleet, [logins['recorded-1']!]);
  await fleet.when('edgedevices', 'recorded-1', ({ status }) => status.connection.instance);
  assert.equal([await firstRecordedState(context, fleet, 'recorded'), starts.length], ['waiting', 1]);
});

test('a JSON device that announces nothing is found by a probe', async (context) => {
  const { username, password } = logins.shell!;
  const args = [
    packageFile('deploy/examples/shell-device.sh'),
    username,
    '-h',
    '127.0.0.1',
    '-p',
    String(broker.ports.plain),
    '-P',
    password,
  ];
  const script = startChild({
    name: 'shell',
    command: 'sh',
    args,
    logFile: `${fleet.directory}/logs/shell.log`,
  });
  context.defer(() => script.stop());
  await fleet.runPod('json', 'shell', 'echo json');
  await fleet.podPhase('json', 'Succeeded', 80_000);
});

test('a revoked device is out, though the broker lets it in', async (context) => {
  await simulate(context, fleet, [logins.revoked!]);
  await asOperator(fleet, 'device', 'revoke', 'revoked');
  await incident(fleet, 'revoked', 'lastDisconnect', 'Revoked');
  assert.match((await fleet.kubectl(['exec', 'revoked', '--', 'true'])).stderr, 'not connected');
  await gitOf(fleet).kubectl(['replace', '--force'], [manifest('EdgeDevice', 'revoked')]);
  await fleet.when('edgedevices', 'revoked', ({ status }) => status?.advice[0].reason === 'Revoked');
  const device = await new WireDevice(context, logins.revoked!).connect();
  await device.client.publishAsync('motelet/default/revoked/status', state('ONLINE'), { qos: 1 });
  await simulate(context, fleet, crowd().slice(1, 2));
  assert.equal(device.commands, []);
});

test("the example's ACL lets a device neither read another's commands nor speak for it", async (context) => {
  const spy = await new WireDevice(context, logins.spy!).connect();
  const topics: string[] = [];
  await spy.client.on('message', (topic) => topics.push(topic)).subscribeAsync('motelet/#');
  await spy.client.publishAsync('motelet/default/stale/status', state('ONLINE'), { qos: 1 });
  await spy.client.publishAsync('motelet/default/spy/status', state('ONLINE'), { qos: 1 });
  await phase('spy', 'Running');
  await simulate(context, fleet, crowd().slice(0, 1));
  assert.equal(
    topics.filter((topic) => !/^motelet\/default\/spy\/(json\/)?cmd$/.test(topic)),
    [],
  );
  assert.is((await fleet.get('edgedevices', 'stale')).status.connection.lastRefusal, undefined);
});

test('wrong credentials, an unknown CA and plaintext each end the gateway with one line', async () => {
  for (const [flag, problem] of [
    ['--broker-username=nobody', /Not authorized.*check the --broker flags/i],
    [`--broker-ca-file=${fleet.plane.caFile}`, /certificate.*check the --broker flags/],
    ['--broker=mqtt://broker.invalid', /would send passwords in the clear/],
  ] as const) {
    const { code, stderr } = await motelet(['gateway', ...fleet.gatewayFlags, ...broker.gatewayFlags, flag]);
    assert.equal([code, problem.test(stderr), stderr.includes('sesame')], [1, true, false], stderr);
  }
});

test.run();
