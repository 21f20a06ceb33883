import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { KubeClient } from '../../src/kube/client.ts';
import { Credentials } from '../../src/kube/credentials.ts';
import { latestVersion } from '../../src/kube/list-watch.ts';
import { pathOf, type Resource } from '../../src/kube/paths.ts';
import { RestoreDetector } from '../../src/kube/restores.ts';
import { Informer } from '../../src/kube/informer.ts';
import { addRevisions, backUpEtcd, OWN_CONTROL_PLANE } from '../support/etcd-backup.ts';
import { addSite, createJob, jobShows, simulate } from '../support/fleet-jobs.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { hostContainer } from '../support/objects.ts';
import { sharedDirectory } from '../support/processes.ts';
import { recordingLog } from '../support/recording-log.ts';
import { startReplica } from '../support/replicas.ts';
import { suite, type Context } from '../support/suite.ts';
import { startProxy } from '../support/tcp-proxy.ts';
import { until } from '../support/until.ts';
import { online } from '../support/wire-fleet.ts';

const test = suite('a cluster that is idle, or goes back in time');
let fleet: Fleet;

test.before(async (context) => {
  fleet = await startFleet(context, OWN_CONTROL_PLANE);
});

const revision = () => latestVersion(fleet.admin, { path: pathOf('namespaces') });

/** A watch of one namespace, behind a proxy. */
async function watch(context: Context, resource: Resource, namespace: string, silenceMs?: number) {
  const proxy = await startProxy(context, Number(new URL(fleet.plane.server).port));
  const kubeconfig = await fleet.plane.writeServiceAccountKubeconfig({
    namespace: 'motelet-system',
    name: 'motelet-gateway',
    file: join(fleet.directory, `${namespace}.kubeconfig`),
    server: `https://127.0.0.1:${proxy.port}`,
  });
  const client = new KubeClient(Credentials.load({ kubeconfig }));
  client.restores = new RestoreDetector(300);
  const requests = { watches: 0, lists: 0 };
  const stream = client.stream.bind(client);
  const get = client.get.bind(client);
  client.stream = (...args) => (requests.watches++, stream(...args));
  client.get = (path, ...rest) => (
    (requests.lists += Number(path.includes('limit=500'))),
    get(path, ...rest)
  );
  const { log, lines } = recordingLog();
  const informer = new Informer<any>(client, log, { path: pathOf(resource, { namespace }), silenceMs });
  const stopping = new AbortController();
  const running = informer.run(stopping.signal);
  context.defer(() => (stopping.abort(), running.then(() => client.close())));
  await informer.synced;
  const names = () => [...informer.values()].map(({ metadata }) => String(metadata.name)).sort();
  const holds = (...wanted: string[]) =>
    until(`it to hold ${wanted.join()}`, () => names().join() === wanted.join());
  return { proxy, client, informer, lines, requests, names, holds };
}

test('a watch of a quiet kind neither warns nor lists again, and is still noticed when it dies', async (context) => {
  const { proxy, lines, requests } = await watch(context, 'devicepools', 'quiet', 2400);
  await until('it to outlast its limit of silence', () => requests.watches > 4);
  assert.equal([lines, requests.lists], [[], 1]);
  proxy.freeze();
  assert.match((await until('a warning', () => lines[0])).error, 'no answer for 2.4 s');
});

test('a running gateway follows a restore from 2,000 revisions earlier', async (context) => {
  const replica = await startReplica(context, fleet);
  const file = join(sharedDirectory(), 'setting');
  fleet.startAgent(context, await fleet.addDevice('worker'));
  const doomed = await online(context, fleet, 'doomed');
  await fleet.create('configmaps', 'setting', { data: { value: 'backed up' } });
  const reading = { valueFrom: { configMapKeyRef: { name: 'setting', key: 'value' } } };
  const readSetting = async (name: string) => {
    const container = hostContainer(`printf %s "$VALUE" > ${file}`, { env: [{ name: 'VALUE', ...reading }] });
    await fleet.runPod(name, 'worker', '', { containers: [container] });
    await fleet.podPhase(name, 'Succeeded');
    return readFileSync(file, 'utf8');
  };
  const backup = await backUpEtcd(fleet);
  await addRevisions(fleet, 2000);
  await fleet.patch('configmaps', 'setting', { data: { value: 'lost' } });
  assert.is(await readSetting('before'), 'lost');
  // The edit after the restore gets the same generation as this one.
  await fleet.patch('edgedevices', 'doomed', { spec: { node: { labels: { lost: 'yes' } } } });
  await fleet.when('nodes', 'doomed', ({ metadata }) => metadata.labels.lost);

  process.kill(fleet.gateway.child.pid, 'SIGSTOP');
  await backup
    .restore()
    .then(() => fleet.patch('edgedevices', 'doomed', { spec: { disabled: true } }))
    .finally(() => process.kill(fleet.gateway.child.pid, 'SIGCONT'));
  await until('the disabled device to be cut off', () => !doomed.client.connected);
  assert.is(await readSetting('after'), 'backed up');
  for (const each of [{ ...fleet, logText: fleet.gateway.logText }, replica]) {
    await until('both replicas to be live', async () => (await each.metric('motelet_replicas')) === 2);
    await until('readiness', async () => (await fetch(`http://127.0.0.1:${each.ports.http}/readyz`)).ok);
    assert.match(each.logText(), 'gone back in time');
  }
  await until(
    'one leader',
    async () => (await fleet.metric('motelet_leader')) + (await replica.metric('motelet_leader')) === 1,
  );
});

test('a fleet job keeps the results that a restore lost, and a pod that may run again is marked', async (context) => {
  const logins = await addSite(fleet, 'basic', 2);
  await fleet.addDevice('away');
  await fleet.runPod('undelivered', 'away', 'true');
  await createJob(fleet, 'basic', 'true');
  await jobShows(fleet, 'basic', { waiting: 2 });
  const backup = await backUpEtcd(fleet);
  const { starts } = await simulate(context, fleet, logins, { isBasic: true });
  await jobShows(fleet, 'basic', { phase: 'Succeeded' });
  await backup.restore();
  await fleet.event('undelivered', 'ClusterRestored');
  await jobShows(fleet, 'basic', { phase: 'Succeeded', succeeded: 2 });
  assert.is(starts.length, 2);
});

test('a watch follows a restore after which the revision has passed its own again', async (context) => {
  await fleet.createNamespace('passed');
  const { proxy, holds, informer, names, lines } = await watch(context, 'secrets', 'passed');
  await fleet.create('secrets', 'passed/deleted-later');
  const backup = await backUpEtcd(fleet);
  await addRevisions(fleet, 400);
  await fleet.remove('secrets', 'passed/deleted-later');
  await fleet.create('secrets', 'passed/lost');
  await holds('lost');
  const reached = await revision();
  proxy.cut();
  await backup.restore();
  const { metadata } = await fleet.create('secrets', 'passed/early');
  assert.ok(BigInt(metadata.resourceVersion) < reached);
  await addRevisions(fleet, Number(reached - (await revision())) + 8);
  proxy.restore();
  await informer.catchUp();
  assert.equal(names(), ['deleted-later', 'early']);
  assert.match(JSON.stringify(lines), 'gone back in time');
});

test('a gateway that starts after a restore marks what may run again, and one that follows an orderly stop does not', async () => {
  await fleet.addDevice('absent');
  await fleet.runPod('unstarted', 'absent', 'true');
  await fleet.gateway.stop();
  await fleet.startGateway();
  const backup = await backUpEtcd(fleet);
  const backedUpAt = Date.now();
  const { items } = await fleet.admin.get<any>('/api/v1/events?fieldSelector=reason=ClusterMayBeRestored');
  assert.equal(items, []);
  await fleet.gateway.stop();
  await backup.restore();
  await until("the backup's Leases to have run out", () => Date.now() > backedUpAt + 5000);
  await fleet.startGateway(['--failover-after=5s']);
  assert.match((await fleet.event('unstarted', 'ClusterMayBeRestored')).message, 'may run again');
});

// This is the last, as it leaves the API server's caches ahead of etcd.
test('a watch follows a restore for which nobody restarted the API server', async (context) => {
  await fleet.createNamespace('unbroken');
  const { holds, lines, client } = await watch(context, 'secrets', 'unbroken');
  const backup = await backUpEtcd(fleet);
  await addRevisions(fleet, 400);
  await fleet.create('secrets', 'unbroken/lost');
  await holds('lost');
  await backup.restore({ restart: false });
  await holds();
  await fleet.create('secrets', 'unbroken/new');
  await holds('new');
  assert.match(JSON.stringify(lines), /gone back in time.*was not restarted/);
  assert.is(client.restores.isRecovering, false);
});

test.run();
