import { join } from 'node:path';
import { Registry } from 'prom-client';
import * as assert from 'uvu/assert';
import { KubeClient } from '../../src/kube/client.ts';
import { Credentials } from '../../src/kube/credentials.ts';
import { watchFrom } from '../../src/kube/list-watch.ts';
import type { DataObject } from '../../src/kube/objects.ts';
import { pathOf } from '../../src/kube/paths.ts';
import { Informer } from '../../src/kube/informer.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { isReady } from '../support/objects.ts';
import { recordingLog } from '../support/recording-log.ts';
import { suite, type Context } from '../support/suite.ts';
import { startProxy } from '../support/tcp-proxy.ts';
import { until } from '../support/until.ts';
import { Cmd, Msg, WireDevice } from '../support/wire-device.ts';
import { online, rejection } from '../support/wire-fleet.ts';

const test = suite('the API client and its watches');
const times = <T>(length: number, each: (index: number) => T) =>
  Array.from({ length }, (_, index) => each(index));
let fleet: Fleet;

test.before(async (context) => {
  fleet = await startFleet(context, { gateway: ['--lease-interval=500ms'] });
});

/** A client behind a proxy, for an account of its own that may edit a namespace of its own. */
async function setUp(context: Context, namespace: string) {
  await fleet.createNamespace(namespace);
  await fleet.admin.create(`/apis/rbac.authorization.k8s.io/v1/namespaces/${namespace}/rolebindings`, {
    metadata: { name: 'edit' },
    roleRef: { kind: 'ClusterRole', name: 'cluster-admin' },
    subjects: [{ kind: 'ServiceAccount', name: 'default', namespace }],
  });
  const proxy = await startProxy(context, Number(new URL(fleet.plane.server).port));
  const kubeconfig = await fleet.plane.writeServiceAccountKubeconfig({
    namespace,
    name: 'default',
    file: join(fleet.directory, `${namespace}.kubeconfig`),
    server: `https://127.0.0.1:${proxy.port}`,
  });
  const metrics = new Registry();
  const client = new KubeClient(Credentials.load({ kubeconfig }), metrics);
  context.defer(() => client.close());
  const path = pathOf('secrets', { namespace });
  await until('its permissions', () => client.get(path));
  const answers = async (code: number) => {
    const { values } = await metrics.getSingleMetric('motelet_api_requests_total')!.get();
    return values.filter(({ labels }) => labels.code === code).reduce((sum, { value }) => sum + value, 0);
  };
  const watch = async (silenceMs?: number) => {
    const { log, lines } = recordingLog();
    const informer = new Informer<DataObject>(client, log, { path, silenceMs });
    const changes: string[] = [];
    informer.onChange((current, previous) => {
      changes.push(`${current ? (previous ? '~' : '+') : '-'}${(current ?? previous)!.metadata.name}`);
    });
    const stopping = new AbortController();
    const running = informer.run(stopping.signal);
    context.defer(() => (stopping.abort(), running));
    await informer.synced;
    return {
      informer,
      changes,
      lines,
      sees: (change: string) => until(change, () => changes.includes(change)),
    };
  };
  return {
    proxy,
    client,
    path,
    answers,
    watch,
    add: (name: string) => fleet.create('secrets', `${namespace}/${name}`),
    change: (name: string) =>
      fleet.patch('secrets', `${namespace}/${name}`, { stringData: { changed: 'ü' } }),
    remove: (name: string) => fleet.remove('secrets', `${namespace}/${name}`),
  };
}

test('requests share a bounded pool of connections', async (context) => {
  const { proxy, client, path } = await setUp(context, 'pooled');
  for (let sent = 0; sent < 20; sent++) await client.get(path);
  assert.is(proxy.connections, 1);
  await Promise.all(times(200, () => client.get(path)));
  assert.ok(proxy.connections > 1 && proxy.connections <= 32, `${proxy.connections} connections`);
});

test("a refusal carries the server's status and words, and closing fails what is in flight", async (context) => {
  const { proxy, client, path } = await setUp(context, 'refused');
  const missing = await rejection(client.get(`${path}/none`));
  const forbidden = await rejection(client.get(pathOf('nodes')));
  assert.equal([missing.status, missing.message, forbidden.status], [404, 'secrets "none" not found', 403]);
  proxy.freeze();
  const stuck = rejection(client.get(path));
  await fleet.get('namespaces', 'refused');
  client.close();
  await stuck;
  assert.match((await rejection(client.get(path))).message, 'closed');
});

test('a list of several pages is complete', async (context) => {
  const { add, watch, answers } = await setUp(context, 'paged');
  await Promise.all(times(510, (index) => add(`item-${index}`)));
  const before = await answers(200);
  const { informer, changes } = await watch();
  assert.equal([[...informer.values()].length, changes.length], [510, 510]);
  assert.ok((await answers(200)) >= before + 2);
});

test('after a reset a watch goes on where it was, and tells each change once', async (context) => {
  const { proxy, watch, add, change, remove } = await setUp(context, 'reset');
  const { changes, sees, lines } = await watch();
  await add('a');
  await sees('+a');
  proxy.cut();
  await change('a');
  await add('brief');
  await remove('brief');
  // It warns again at its eleventh failure.
  await until('an outage that outlasts its retries', () => lines.length > 1);
  proxy.restore();
  await sees('-brief');
  proxy.reset();
  await add('last');
  await sees('+last');
  assert.equal(changes, ['+a', '~a', '+brief', '-brief', '+last']);
});

test('a watch that falls silent is given up and started again', async (context) => {
  const { proxy, watch, add } = await setUp(context, 'silent');
  const { sees, lines } = await watch(500);
  await add('before');
  await sees('+before');
  proxy.freeze();
  await add('during');
  await sees('+during');
  assert.match(lines[0].error, 'no answer for 0.5 s');
});

test('when one connection has fallen silent, the idle ones are not trusted either', async (context) => {
  const { proxy, client, path } = await setUp(context, 'forgotten');
  await Promise.all(times(8, () => client.get(path)));
  proxy.freeze();
  assert.match((await rejection(client.stream(path, { silenceMs: 200 }))).message, 'no answer');
  await until('an answer', () => client.get(path), { timeoutMs: 10_000 });
});

test('the answer to a write is not undone by the older events that follow it', async (context) => {
  const { proxy, watch, add, change } = await setUp(context, 'remembered');
  const { informer, changes, sees } = await watch();
  proxy.cut();
  await add('a');
  informer.remember(await change('a'));
  await add('last');
  proxy.restore();
  await sees('+last');
  assert.equal([changes, Object.keys(informer.get('remembered/a')!.data!)], [['+a', '+last'], ['changed']]);
});

test('requests that the API server throttles with 429 are retried until they pass', async (context) => {
  const { client, path, answers } = await setUp(context, 'throttled');
  const flowControl = '/apis/flowcontrol.apiserver.k8s.io/v1';
  const metadata = { name: 'tiny' };
  const limited = {
    nominalConcurrencyShares: 1,
    borrowingLimitPercent: 0,
    limitResponse: { type: 'Reject' },
  };
  await fleet.admin.create(`${flowControl}/prioritylevelconfigurations`, {
    metadata,
    spec: { type: 'Limited', limited },
  });
  const rule = {
    subjects: [{ kind: 'ServiceAccount', serviceAccount: { namespace: 'throttled', name: 'default' } }],
    resourceRules: [{ verbs: ['*'], apiGroups: ['*'], resources: ['*'], namespaces: ['*'] }],
  };
  await fleet.admin.create(`${flowControl}/flowschemas`, {
    metadata,
    spec: { priorityLevelConfiguration: metadata, matchingPrecedence: 100, rules: [rule] },
  });
  const warnings: string[] = [];
  process.on('warning', ({ message }) => warnings.push(message));
  let created = 0;
  while ((await answers(429)) < 20) {
    await Promise.all(times(40, () => client.create(path, { metadata: { name: `item-${created++}` } })));
  }
  assert.is((await fleet.admin.get<any>(path)).items.length, created);
  assert.equal(warnings, []);
});

test('after a 410 a watch lists again, and tells what changed, went or was replaced in the gap', async (context) => {
  const { proxy, watch, add, change, remove, path } = await setUp(context, 'expired');
  const [{ metadata }] = await Promise.all(['same', 'changed', 'gone', 'replaced'].map(add));
  const { changes, sees } = await watch();
  changes.length = 0;
  proxy.cut();
  await Promise.all([change('changed'), remove('gone'), remove('replaced'), add('new')]);
  await add('replaced');
  await fleet.plane.stopApiServer();
  await fleet.plane.startApiServer();
  const from = { version: metadata.resourceVersion, silenceMs: 5000, signal: new AbortController().signal };
  await until(
    'a 410',
    async () => (await rejection(watchFrom(fleet.admin, { path }, from).next())).status === 410,
  );
  proxy.restore();
  await sees('+replaced');
  assert.equal(changes, ['-gone', '~changed', '+new', '-replaced', '+replaced']);
  await add('later');
  await sees('+later');
});

test('while the API server is away no device is cut off and others log in; then the gateway catches up', async (context) => {
  const staying = await online(context, fleet, 'staying');
  const leaving = await online(context, fleet, 'leaving', { connectivity: { offlineAfter: '0s' } });
  const arriving = new WireDevice(context, await fleet.addDevice('arriving'));
  await fleet.when('nodes', 'arriving', Boolean);
  await fleet.runPod('ends-meanwhile', 'staying', 'true');
  const { sid } = await until('the command', () => staying.execs[0]);
  await fleet.plane.stopApiServer();

  staying.report({ capacity: { cpuCount: 16 } });
  staying.send({ kind: Msg.DATA, sid, complete: true });
  leaving.drop();
  await arriving.connect();
  await until('the greeting', () => arriving.commands.some(({ kind }) => kind === Cmd.NODE_INFO_GET));
  const failures = () => fleet.metric('motelet_api_requests_total', /method="PATCH",code="0"/);
  const before = await failures();
  await until('writes to fail again and again', async () => (await failures()) > before + 20);
  assert.is(await (await fetch(`http://127.0.0.1:${fleet.ports.http}/readyz`)).text(), 'ok\n');

  await fleet.plane.startApiServer();
  const backAt = Date.now();
  await fleet.nodeReady('arriving');
  await fleet.when('nodes', 'staying', (node) => isReady(node) && node.status.capacity.cpu === '16');
  await fleet.when('nodes', 'leaving', (node) => !isReady(node));
  await fleet.when('leases', 'kube-node-lease/staying', ({ spec }) => Date.parse(spec.renewTime) > backAt);
  await fleet.podPhase('ends-meanwhile', 'Succeeded');
  await fleet.addDevice('registered-later');
  await fleet.when('nodes', 'registered-later', Boolean);
  assert.equal([staying.client.connected, arriving.client.connected, staying.execs.length], [true, true, 1]);
});

test.run();
