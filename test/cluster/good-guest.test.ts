// What devices' Nodes do to the rest of a cluster, with its real scheduler and controllers.
import * as assert from 'uvu/assert';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { motelet } from '../support/motelet.ts';
import { condition, hostContainer, path } from '../support/objects.ts';
import {
  addDeployment,
  addRealNode,
  hintedZones,
  PATIENT_CONTROLLERS,
  placedOn,
  spreadOver,
  startPods,
  writeNodeStatus,
  ZONE,
} from '../support/real-nodes.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';
import { HEALTHY, WireDevice } from '../support/wire-device.ts';
import { isHeard, online, taintsOf } from '../support/wire-fleet.ts';

const test = suite('a good guest');
const REGION = 'topology.kubernetes.io/region';
const LEGACY_REGION = 'failure-domain.beta.kubernetes.io/region';
let fleet: Fleet;

test.before(async (context) => {
  // Each zone evicts from one Node, and from the next only after hours.
  const controllerManager = [...PATIENT_CONTROLLERS, '--node-eviction-rate=0.0001'];
  fleet = await startFleet(context, { controlPlane: { controllerManager } });
});

const isEvicting = (node: any) => taintsOf(node).includes('node.kubernetes.io/not-ready:NoExecute');
const topologyOf = ({ metadata }: any) =>
  Object.entries(metadata.labels)
    .filter(([key]) => /\/(zone|region)$/.test(key))
    .map((entry) => entry.join('='))
    .sort()
    .join();
const hasTopology = (name: string, labels: string) =>
  fleet.when('nodes', name, (node) => topologyOf(node) === labels);

/** Resolves once these have used up their zone's eviction. */
async function addOfflineDevices(prefix: string, labels = {}) {
  const names = [1, 2, 3].map((number) => `${prefix}-${number}`);
  for (const name of names) await fleet.addDevice(name, { node: { labels } });
  await until('an eviction from a device', async () =>
    (await Promise.all(names.map((name) => fleet.get('nodes', name)))).some(
      (node) => node && isEvicting(node),
    ),
  );
}

async function failAndBeEvicted(name: string) {
  await writeNodeStatus(fleet, name, { conditions: [{ type: 'Ready', status: 'False' }] });
  await fleet.when('nodes', name, isEvicting);
}

test('offline devices do not delay the eviction from a real node that has no zone', async (context) => {
  for (const name of ['bare-1', 'bare-2']) await addRealNode(context, fleet, name);
  await addOfflineDevices('dark');
  await failAndBeEvicted('bare-1');
  await hasTopology('dark-1', `${LEGACY_REGION}=motelet`);
});

test('nor do those that name the region of a real node', async (context) => {
  for (const name of ['north-1', 'north-2'])
    await addRealNode(context, fleet, name, { labels: { [REGION]: 'north' } });
  await addOfflineDevices('shop', { [REGION]: 'north' });
  await failAndBeEvicted('north-1');
  assert.is((await fleet.get('nodes', 'shop-1')).metadata.labels[REGION], 'north');
});

test("a cloud controller's copy of our legacy label stays while that does, and goes with it", async (context) => {
  const device = await online(context, fleet, 'copied');
  await hasTopology('copied', `${LEGACY_REGION}=motelet`);
  await fleet.patch('nodes', 'copied', { metadata: { labels: { [REGION]: 'motelet' } } });
  assert.is(topologyOf(await isHeard(fleet, device)), `${LEGACY_REGION}=motelet,${REGION}=motelet`);
  await addRealNode(context, fleet, 'zoned', { labels: { [ZONE]: 'a' } });
  await hasTopology('copied', '');
  // A cloud's new node has no zone for a moment.
  const taints = [{ key: 'node.cloudprovider.kubernetes.io/uninitialized', effect: 'NoSchedule' }];
  await addRealNode(context, fleet, 'booting', { spec: { taints } });
  assert.is(topologyOf(await isHeard(fleet, device)), '');
});

test('pods spread over zones and regions as without devices, and no endpoint is hinted to a device', async (context) => {
  for (const zone of ['a', 'b', 'c'])
    await addRealNode(context, fleet, zone, { labels: { [ZONE]: zone, [REGION]: 'west' } });
  await online(context, fleet, 'guest');
  for (const name of ['guest', 'dark-1', 'copied']) await hasTopology(name, '');
  for (const name of ['shop-1', 'shop-2', 'shop-3']) {
    await fleet.remove('edgedevices', name);
    await fleet.gone('nodes', name);
  }
  await addDeployment(context, fleet, 'regional', { replicas: 3, ...spreadOver('regional', REGION) });
  await addDeployment(context, fleet, 'web', { replicas: 6, ...spreadOver('web', ZONE) });
  const pods = await placedOn(fleet, 'web', ['a', 'a', 'b', 'b', 'c', 'c']);
  await until('every regional pod to have a node', async () => {
    const { items } = await fleet.admin.get<any>('/api/v1/pods?labelSelector=app=regional');
    return items.filter((pod: any) => pod.spec.nodeName).length === 3;
  });

  await startPods(fleet, pods);
  await fleet.create('services', 'web', {
    spec: { selector: { app: 'web' }, ports: [{ port: 80 }], trafficDistribution: 'PreferClose' },
  });
  await hintedZones(fleet, 'web', 'a,a,b,b,c,c');
  await failAndBeEvicted('a');
});

test('a Node loses the zone that an earlier gateway gave it, and keeps one that an operator gives it', async (context) => {
  await addRealNode(context, fleet, 'zoned', { labels: { [ZONE]: 'a' } });
  const device = await online(context, fleet, 'old');
  const { metadata } = await hasTopology('old', '');
  const managed = JSON.parse(metadata.annotations['motelet.dev/managed']);
  const annotations = {
    'motelet.dev/managed': JSON.stringify({ ...managed, labels: [...managed.labels, ZONE] }),
  };
  await fleet.patch('nodes', 'old', { metadata: { labels: { [ZONE]: 'motelet' }, annotations } });
  await hasTopology('old', '');
  await fleet.patch('nodes', 'old', { metadata: { labels: { [ZONE]: 'a' } } });
  await isHeard(fleet, device);
  await hasTopology('old', `${LEGACY_REGION}=motelet,${ZONE}=a`);
});

test("a condition, an address and a label's value that another controller writes stay, and pods still come", async (context) => {
  const device = await online(context, fleet, 'routed', { roles: ['till'] });
  const theirs = { type: 'NetworkUnavailable', status: 'True', reason: 'NoRouteCreated' };
  const external = { type: 'ExternalIP', address: '192.0.2.7' };
  const labels = {
    'node.kubernetes.io/exclude-from-external-load-balancers': 'drainer',
    'node-role.kubernetes.io/till': 'true',
  };
  await writeNodeStatus(fleet, 'routed', { conditions: [theirs], addresses: [external] });
  await fleet.patch('nodes', 'routed', { metadata: { labels } });
  await fleet.when('nodes', 'routed', (node) => taintsOf(node).join().includes('network-unavailable'));
  device.report({ conditions: { ...HEALTHY, network: 0 } });
  const node = await isHeard(fleet, device);
  assert.is(condition(node, 'NetworkUnavailable').reason, 'NoRouteCreated');
  assert.equal(node.status.addresses.map(({ address }: any) => address).sort(), ['127.0.0.1', '192.0.2.7']);
  assert.equal(node.metadata.labels, { ...node.metadata.labels, ...labels });
  assert.is((await fleet.get('edgedevices', 'routed')).status.advice, undefined);

  const tolerations = (count: number) =>
    fleet.when(
      'runtimeclasses',
      'motelet-default',
      ({ scheduling }) => scheduling.tolerations.length === count,
    );
  await tolerations(2);
  const nodeSelector = { 'kubernetes.io/hostname': 'routed' };
  await fleet.create('pods', 'unrouted', {
    spec: { runtimeClassName: 'motelet-default', nodeSelector, containers: [hostContainer('true')] },
  });
  await fleet.when('pods', 'unrouted', ({ spec }) => spec.nodeName === 'routed');

  await writeNodeStatus(fleet, 'routed', {
    conditions: [{ ...theirs, status: 'False', reason: 'RouteCreated' }],
  });
  assert.is(condition(await isHeard(fleet, device), 'NetworkUnavailable').reason, 'RouteCreated');
  await tolerations(1);
});

test('no device gets a Node whose name could shadow one in DNS', async (context) => {
  const added = await motelet(['device', 'add', 'db.example.com', `--kubeconfig=${fleet.plane.kubeconfig}`]);
  assert.match(added.stderr, 'Its Node is named db-example-com');
  await fleet.addDevice('localhost');
  const login = await fleet.addDevice('sly', { nodeName: 'kubernetes.default.svc.cluster.local' });
  await new WireDevice(context, login).connect();
  const names = {
    'db.example.com': 'db-example-com',
    localhost: 'localhost-device',
    sly: 'kubernetes-default-svc-cluster-local',
  };
  for (const [device, name] of Object.entries(names))
    await fleet.when('edgedevices', device, ({ status }) => status.nodeName === name);
  await fleet.when('pods', 'sly', ({ spec }) => spec.nodeName === names.sly);
  const { items } = await fleet.admin.get<any>('/api/v1/nodes');
  assert.not.match(items.map(({ metadata }: any) => metadata.name).join(' '), /\.|localhost( |$)/);
});

test("a device whose Node's name is taken is told so as it is added, and the Node stays its owner's", async () => {
  const added = await motelet(['device', 'add', 'db-example.com', `--kubeconfig=${fleet.plane.kubeconfig}`]);
  assert.match(added.stderr, /^Warning: the Node db-example-com exists.*--node-name/);
  await fleet.when(
    'edgedevices',
    'db-example.com',
    (device) => condition(device, 'NodeRegistered')?.reason === 'NodeNameTaken',
  );
  await fleet.remove('edgedevices', 'db-example.com');
  assert.is((await fleet.get('nodes', 'db-example-com')).spec.providerID, 'motelet://default/db.example.com');
});

test('a device that has had a name with dots keeps it through a restart, as the others keep theirs', async () => {
  await fleet.gateway.stop();
  await fleet.addDevice('till.shop');
  const conditions = (await fleet.get('edgedevices', 'localhost')).status.conditions;
  await fleet.admin.patch(path('edgedevices', 'till.shop', 'status'), 'merge', { status: { conditions } });
  const { uid } = (await fleet.get('nodes', 'db-example-com')).metadata;
  await fleet.startGateway();
  await fleet.when('edgedevices', 'till.shop', ({ status }) => status.nodeName === 'till.shop');
  assert.is((await fleet.get('nodes', 'db-example-com')).metadata.uid, uid);
  assert.is(await fleet.get('nodes', 'db.example.com'), undefined);
});

test('on GCE a providerID has three parts, as its autoscaler demands, and an older Node gets one when it is deleted', async (context) => {
  await fleet.addDevice('early');
  await fleet.when('nodes', 'early', ({ spec }) => spec.providerID === 'motelet://default/early');
  await addRealNode(context, fleet, 'vm', {
    labels: { [ZONE]: 'a' },
    spec: { providerID: 'gce://project/a/vm' },
  });
  await hasTopology('early', '');
  await online(context, fleet, 'late');
  assert.is((await fleet.get('nodes', 'late')).spec.providerID, 'motelet://default:late');
  await fleet.remove('nodes', 'early');
  await fleet.when('nodes', 'early', ({ spec }) => spec.providerID === 'motelet://default:early');
  await fleet.remove('edgedevices', 'late');
  await fleet.gone('nodes', 'late');
});

test("kubeletVersion is of the API server's minor version", async () => {
  const { major, minor } = await fleet.admin.get<any>('/version');
  const { kubeletVersion } = (await fleet.get('nodes', 'early')).status.nodeInfo;
  assert.ok(kubeletVersion.startsWith(`v${major}.${minor}.0-motelet.`), kubeletVersion);
});

test.run();
