import * as assert from 'uvu/assert';
import { Semaphore } from '../../src/kube/semaphore.ts';
import { BasicDevice } from '../support/basic-device.ts';
import { addSite, createJob, jobShows, simulate } from '../support/fleet-jobs.ts';
import { startFleet, type Fleet, type Login } from '../support/fleet.ts';
import { run } from '../support/motelet.ts';
import { condition, isReady } from '../support/objects.ts';
import { cuttableApi, leaderAmong, startBalancer, startReplica, type Replica } from '../support/replicas.ts';
import { suite, type Context } from '../support/suite.ts';
import { until } from '../support/until.ts';
import { disconnected, incident, rejection } from '../support/wire-fleet.ts';
import { WireDevice } from '../support/wire-device.ts';
import { observe } from '../support/observer.ts';

const test = suite('replicas');
const FLAGS = ['--failover-after=4s', '--restart-grace=6s', '--lease-interval=2s'];
let fleet: Fleet;
let replicas: Replica[];

test.before(async (context) => {
  fleet = await startFleet(context);
  await fleet.gateway.stop();
  replicas = [];
  for (let count = 0; count < 3; count++) replicas.push(await startReplica(context, fleet, FLAGS));
});

test.afterEach(async () => {
  for (const replica of replicas) await (replica.isRunning ? replica.thaw() : replica.startAgain());
  for (const { metric } of replicas)
    await until(
      'all to agree',
      async () => (await metric('motelet_replicas')) === 3 && !(await metric('motelet_fenced')),
    );
});

const at = ({ url }: { url: string }, login: Login) => ({ ...login, url });
const leader = () =>
  until('a leader', () =>
    leaderAmong(
      fleet,
      replicas.filter(({ isRunning }) => isRunning),
    ),
  );
const followers = async () => {
  const first = await leader();
  return replicas.filter((each) => each !== first) as [Replica, Replica];
};
const heldBy = (name: string, { ports }: Replica) =>
  fleet.when(
    'nodes',
    name,
    (node) => isReady(node) && node.status.daemonEndpoints.kubeletEndpoint.Port === ports.kubelet,
  );

async function added(name: string, spec = {}) {
  const login = await fleet.addDevice(name, spec);
  await fleet.when('edgedevices', name, ({ status }) => status);
  return login;
}

/** The names of the Nodes with this prefix that are, from now on, ever not Ready. */
async function everNotReady(context: Context, prefix: string) {
  const names: string[] = [];
  await observe(
    context,
    fleet,
    'nodes',
    (node) => node.metadata.name.startsWith(prefix) && !isReady(node) && names.push(node.metadata.name),
  );
  return names;
}

test('behind haproxy, 100 log calls and exec reach the right replica, and there is one leader', async (context) => {
  const balancer = await startBalancer(context, replicas);
  const logins = await addSite(fleet, 'log', 6);
  await simulate(
    context,
    fleet,
    logins.slice(0, 3).map((login) => at(balancer, login)),
  );
  await simulate(
    context,
    fleet,
    logins.slice(3).map((login) => at(balancer, login)),
    { isBasic: true },
  );
  for (const { name } of logins) await fleet.runPod(`on-${name}`, name, `echo from ${name}`);
  for (const { name } of logins) await fleet.podPhase(`on-${name}`, 'Succeeded');
  const slots = new Semaphore(12);
  const call = async ({ name }: Login) => {
    const log = await fleet.admin.stream(`/api/v1/namespaces/default/pods/on-${name}/log`, {
      silenceMs: 20_000,
    });
    assert.is((await log.toArray()).join(''), `from ${name}\n`);
  };
  await Promise.all(
    Array.from({ length: 100 }, (_, index) => slots.use('lease', () => call(logins[index % 6]!))),
  );
  for (const { name } of logins)
    assert.is((await fleet.kubectl(['exec', name, '--', 'echo', name])).stdout, `${name}\n`);
  const sums = async (series: string, labels?: RegExp) =>
    (await Promise.all(replicas.map(({ metric }) => metric(series, labels)))).sort((a, b) => a - b);
  assert.equal(await sums('motelet_devices', /online/), [2, 2, 2]);
  assert.equal(await sums('motelet_leader'), [0, 0, 1]);
});

test("the newest connection wins, and a basic device's log is fetched from the replica that kept it", async (context) => {
  const [first, second] = await followers();
  const login = await added('mover');
  const old = await new BasicDevice(context, at(first, login)).connect();
  await fleet.runPod('kept', 'mover', 'echo one; echo two');
  await fleet.podPhase('kept', 'Succeeded');
  const notReady = await everNotReady(context, 'mover');
  await new BasicDevice(context, at(second, login)).connect();
  await Promise.all([disconnected(old), heldBy('mover', second)]);
  assert.is((await fleet.kubectl(['logs', 'kept', '--tail=1'])).stdout, 'two\n');
  assert.equal(notReady, []);
  const asked = await run('openssl', ['s_client', '-quiet', '-connect', first.id], {
    input: 'GET /containerLogs/default/kept/main HTTP/1.0\r\nx-motelet-replica: guess\r\n\r\n',
  });
  assert.match(asked.stdout, /^HTTP\/1.1 403/);
});

test('a refusal on any replica shows in the status, and so do two devices with one identity', async (context) => {
  const [first, second] = await followers();
  const login = await added('twin');
  await rejection(new WireDevice(context, { ...at(first, login), password: 'wrong' }).connect());
  await incident(fleet, 'twin', 'lastRefusal', 'WrongPassword');
  for (let turn = 0; turn < 7; turn++) {
    await new WireDevice(context, at(turn % 2 ? second : first, login)).connect();
    await heldBy('twin', turn % 2 ? second : first);
  }
  await fleet.when(
    'edgedevices',
    'twin',
    (device) => condition(device, 'DuplicateIdentity').status === 'True',
  );
});

test('when the leader is killed, no Node turns NotReady, no pod restarts and no job repeats', async (context) => {
  const balancer = await startBalancer(context, replicas);
  const logins = await addSite(fleet, 'kill', 30, { connectivity: {} });
  const { starts } = await simulate(
    context,
    fleet,
    logins.map((login) => at(balancer, login)),
  );
  for (const { name } of logins)
    await fleet.runPod(`service-${name}`, name, 'sleep infinity', { restartPolicy: 'Always' });
  for (const { name } of logins) await fleet.podPhase(`service-${name}`, 'Running');
  const notReady = await everNotReady(context, 'kill');
  await createJob(fleet, 'kill', 'sleep 0.3', { rollout: { maxConcurrent: 5 } });
  await until('a part of the job', () => starts.length >= 38);
  await (await leader()).kill();
  await jobShows(fleet, 'kill', { phase: 'Succeeded', succeeded: 30 }, 60_000);
  assert.equal(starts.toSorted(), logins.flatMap(({ name }): string[] => [name, name]).sort());
  assert.equal(notReady, []);
});

test("the leader renews the Lease of a dead replica's device, and in the end calls it offline", async (context) => {
  const [holder] = await followers();
  const login = await added('orphan', { connectivity: { offlineAfter: '1s' } });
  await new WireDevice(context, at(holder, login)).connect();
  await heldBy('orphan', holder);
  await holder.kill();
  const diedAt = Date.now();
  await fleet.when('leases', 'kube-node-lease/orphan', ({ spec }) => Date.parse(spec.renewTime) > diedAt);
  await incident(fleet, 'orphan', 'lastDisconnect', 'GatewayRestarted');
  assert.is((await fleet.get('edgedevices', 'orphan')).status.connection.gateway, (await leader()).id);
});

test('a leader that was frozen and wakes overwrites nothing, and starts no job again', async (context) => {
  const frozen = await leader();
  const [heir] = await followers();
  const login = await added('thawed', {
    node: { labels: { site: 'thawed' } },
    connectivity: { offlineAfter: '100ms' },
  });
  const old = await new BasicDevice(context, at(frozen, login)).connect();
  await fleet.when('pods', 'thawed', isReady);
  frozen.freeze();
  await createJob(fleet, 'thawed', 'true');
  await fleet.runPod('plain', 'thawed', 'true');
  const fresh = await new BasicDevice(context, at(heir, login)).connect();
  await jobShows(fleet, 'thawed', { phase: 'Succeeded' });
  await fleet.podPhase('plain', 'Succeeded');
  await fleet.kubectl(['delete', 'pods', '-l', 'motelet.dev/fleet-job=thawed']);
  const versions = () =>
    Promise.all(
      (['edgedevices', 'fleetjobs', 'pods'] as const).map(
        async (kind) => (await fleet.get(kind, 'thawed')).metadata.resourceVersion,
      ),
    );
  const before = await versions();
  const ports = new Set<number>();
  await observe(
    context,
    fleet,
    'nodes',
    (node) => node.metadata.name === 'thawed' && ports.add(node.status.daemonEndpoints.kubeletEndpoint.Port),
  );
  frozen.thaw();
  await disconnected(old);
  await until(
    'it to recover',
    async () => frozen.logText().includes('back in touch') && !(await frozen.metric('motelet_queue_failing')),
  );
  assert.equal([await versions(), [...ports]], [before, [heir.ports.kubelet]]);
  assert.equal([old.execs.length, fresh.execs.length, await frozen.metric('motelet_leader')], [0, 2, 0]);
});

test('a replica that alone loses the API server lets its devices go, and claims none that only passed by', async (context) => {
  const { api, flag } = await cuttableApi(context, fleet);
  const lonely = await startReplica(context, fleet, [...FLAGS, flag]);
  const [other] = await followers();
  const stranded = await added('stranded');
  const passing = await added('passing', { connectivity: { offlineAfter: '100ms' } });
  const device = await new WireDevice(context, at(lonely, stranded)).connect();
  await new WireDevice(context, at(other, passing)).connect();
  await Promise.all([heldBy('stranded', lonely), heldBy('passing', other)]);
  api.cut();
  const visit = await new WireDevice(context, at(lonely, passing)).connect();
  await until('its greeting', () => visit.commands.length > 0);
  visit.client.end();
  const notReady = await everNotReady(context, 'passing');
  await disconnected(device);
  const readiness = async () => (await fetch(`http://127.0.0.1:${lonely.ports.http}/readyz`)).status;
  assert.is(await readiness(), 503);
  api.restore();
  await until(
    'it to be ready',
    async () => (await readiness()) === 200 && !(await lonely.metric('motelet_queue_failing')),
  );
  assert.equal(
    [(await fleet.get('edgedevices', 'passing')).status.connection.gateway, notReady],
    [other.id, []],
  );
});

test('the leader becomes the kubelet of a sleeping device whose replica has gone', async (context) => {
  const [holder] = await followers();
  const login = await added('sleeper', { connectivity: { wakeInterval: '1h' } });
  const device = await new WireDevice(context, at(holder, login)).connect();
  await fleet.when('pods', 'sleeper', isReady);
  device.drop();
  await fleet.when('edgedevices', 'sleeper', ({ status }) => status.phase === 'Sleeping');
  await holder.stop();
  await heldBy('sleeper', await leader());
  assert.match((await fleet.kubectl(['exec', 'sleeper', '--', 'true'])).stderr, 'is asleep');
});

test('a rolling upgrade hands devices over a few at a time, and makes no Node NotReady', async (context) => {
  const balancer = await startBalancer(context, replicas);
  const logins = await addSite(fleet, 'roll', 30);
  await simulate(
    context,
    fleet,
    logins.map((login) => at(balancer, login)),
  );
  for (const { name } of logins) await fleet.nodeReady(name);
  const notReady = await everNotReady(context, 'roll');
  for (const replica of replicas) {
    assert.equal(await replica.stop(30_000), { code: 0, signal: null });
    const { items } = await fleet.admin.get<any>('/apis/motelet.dev/v1alpha1/edgedevices');
    assert.equal(
      items.filter(
        ({ metadata, status }: any) =>
          metadata.name.startsWith('roll') && status.connection.gateway === replica.id,
      ),
      [],
    );
    await replica.startAgain();
  }
  assert.equal(notReady, []);
});

test('an outage of the API server moves no device and changes no leader', async (context) => {
  const first = await leader();
  const [holder] = await followers();
  const login = await added('patient');
  const device = await new WireDevice(context, at(holder, login)).connect();
  await heldBy('patient', holder);
  await fleet.plane.stopApiServer();
  for (const { metric } of replicas) await until('its Lease to lapse', () => metric('motelet_fenced'));
  for (let report = 0; report < 200; report++) device.report({ systemInfo: { bootId: `boot-${report}` } });
  await fleet.plane.startApiServer();
  await fleet.when('nodes', 'patient', ({ status }) => status.nodeInfo.bootID === 'boot-199', 60_000);
  await heldBy('patient', holder);
  assert.equal([device.client.connected, (await leader()).id], [true, first.id]);
});

test.run();
