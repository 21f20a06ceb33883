import * as assert from 'uvu/assert';
import { wire } from '../../src/protocol/envelope.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { condition, hostContainer, isReady } from '../support/objects.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';
import { Msg, WireDevice } from '../support/wire-device.ts';
import {
  disconnected,
  incident,
  isHeard,
  online,
  rejection,
  settledWrites,
  taintsOf,
} from '../support/wire-fleet.ts';

const test = suite('the life of a Node');
const AT_ONCE = { connectivity: { offlineAfter: '0s' } };
const { Target, Operator, ValueType } = wire.NodeExtInfo;
const COUNTER = {
  targetKey: 'connects',
  value: '1',
  target: Target.LABEL,
  operator: Operator.ADD,
  valueType: ValueType.NUMBER,
};
let fleet: Fleet;

test.before(async (context) => {
  // Without Lease renewals and this controller, every write and every change of a taint is the gateway's own.
  const controllerManager = ['--controllers=*,-node-lifecycle-controller'];
  fleet = await startFleet(context, {
    gateway: ['--lease-interval=1h'],
    controlPlane: { controllerManager },
  });
});

const devicesThatAre = (state: string) => fleet.metric('motelet_devices', new RegExp(`"${state}"`));
const successor = ({ metadata }: any) =>
  fleet.when('nodes', metadata.name, (node) => node.metadata.uid !== metadata.uid && isReady(node));

/** Starts a job that runs until the result is called. */
async function startJob(device: WireDevice, key: string) {
  await fleet.runPod(key, device.login.name, 'true');
  const { sid } = await until('the command', () => device.execs[0]);
  device.send({ kind: Msg.DATA, sid });
  await fleet.podPhase(key, 'Running');
  return () => device.send({ kind: Msg.DATA, sid, seq: 1, complete: true });
}

async function markByHand(name: string) {
  await fleet.plane.kubectl(['taint', 'node', name, 'by-hand:NoSchedule']);
  return fleet.patch('nodes', name, {
    metadata: { labels: { 'by-hand': 'yes' } },
    spec: { unschedulable: true },
  });
}

function assertMarked(node: any) {
  const { labels } = node.metadata;
  assert.equal(
    [labels.site, labels['by-hand'], labels['kubernetes.io/arch'], node.spec.unschedulable],
    ['north', 'yes', 'arm', true],
  );
  for (const taint of ['by-hand:NoSchedule', 'motelet.dev/namespace=default:NoSchedule'])
    assert.ok(taintsOf(node).includes(taint), taint);
}

async function nothingIsLeftOf(name: string) {
  await fleet.gone('nodes', name);
  await fleet.gone('runtimeclasses', `motelet-${name}`);
  assert.is(await fleet.get('leases', `kube-node-lease/${name}`), undefined);
  await until('its pods to go', async () => {
    const { items } = await fleet.admin.get<any>(`/api/v1/pods?fieldSelector=spec.nodeName=${name}`);
    return items.length === 0;
  });
}

test('a blip shorter than offlineAfter, and a report that says nothing new, cost no write', async (context) => {
  const device = await online(context, fleet, 'blip', { connectivity: { offlineAfter: '1h' } });
  const writes = await settledWrites(fleet);
  device.drop();
  await until('it to be away', async () => (await devicesThatAre('away')) === 1);
  await device.connect();
  await until('it to be back', async () => (await devicesThatAre('online')) === 1);
  device.report(device.status);
  assert.is(await settledWrites(fleet), writes);
  assert.ok(isReady(await fleet.get('nodes', 'blip')));
});

test('a pod that waited for the device is scheduled as soon as it connects', async (context) => {
  const device = new WireDevice(context, await fleet.addDevice('awaited'));
  await fleet.when('runtimeclasses', 'motelet-default', Boolean);
  await fleet.create('pods', 'waiting', {
    spec: {
      runtimeClassName: 'motelet-default',
      nodeSelector: { 'kubernetes.io/hostname': 'awaited' },
      containers: [hostContainer('true')],
    },
  });
  await fleet.when('pods', 'waiting', (pod) => condition(pod, 'PodScheduled').reason === 'Unschedulable');
  await device.connect();
  await fleet.when('edgedevices', 'awaited', isReady);
  assert.equal(taintsOf(await fleet.get('nodes', 'awaited')), ['motelet.dev/namespace=default:NoSchedule']);
  assert.ok((await until('the command', () => device.execs[0])).command.includes('true'));
});

test('a Node that is deleted while its device is online comes back as it was, and its job goes on', async (context) => {
  const device = await online(context, fleet, 'reborn', { node: { labels: { site: 'north' } } });
  const finish = await startJob(device, 'through-deletion');
  const before = await markByHand('reborn');
  await fleet.remove('nodes', 'reborn');
  const node = await successor(before);
  assertMarked(node);
  await fleet.when(
    'leases',
    'kube-node-lease/reborn',
    (lease) => lease.metadata.ownerReferences[0].uid === node.metadata.uid,
  );
  finish();
  await fleet.podPhase('through-deletion', 'Succeeded');
  assert.is(device.execs.filter(({ command }) => command.includes('true')).length, 1);
});

test("an offline device's Node outlasts its deletion, and is made anew with its pods on reconnect", async (context) => {
  const device = await online(context, fleet, 'held', { ...AT_ONCE, node: { labels: { site: 'north' } } });
  const before = await markByHand('held');
  device.drop();
  await fleet.when('nodes', 'held', (node) => !isReady(node));
  const pod = await fleet.runPod('while-offline', 'held', 'true');
  await fleet.remove('nodes', 'held');
  await fleet.patch('edgedevices', 'held', { spec: { node: { labels: { probe: 'seen' } } } });
  const held = await fleet.when('nodes', 'held', (node) => node.metadata.labels.probe);
  assert.ok(held.metadata.deletionTimestamp && held.metadata.uid === before.metadata.uid);
  await device.connect();
  assertMarked(await successor(before));
  const { sid } = await until('the command', () => device.execs[0]);
  device.send({ kind: Msg.DATA, sid, complete: true });
  assert.is((await fleet.podPhase('while-offline', 'Succeeded')).metadata.uid, pod.metadata.uid);
});

test('a Node that is not ours is never changed, given a job or deleted', async (context) => {
  // It even bears the providerID that ours would.
  await fleet.create('nodes', 'foreign', { spec: { providerID: 'motelet://default/foreign' } });
  const device = await new WireDevice(context, await fleet.addDevice('foreign')).connect();
  await fleet.runPod('not-for-us', 'foreign', 'true');
  const refused = await fleet.when('edgedevices', 'foreign', ({ status }) => status.connection.connected);
  assert.equal([condition(refused, 'Ready').reason, refused.status.nodeName], ['NodeNameTaken', undefined]);
  assert.match(condition(refused, 'NodeRegistered').message, 'spec.nodeName');
  await settledWrites(fleet);
  await fleet.remove('edgedevices', 'foreign');
  await disconnected(device);
  await settledWrites(fleet);
  const { metadata, status } = await fleet.get('nodes', 'foreign');
  assert.equal(
    [metadata.labels, metadata.finalizers, metadata.deletionTimestamp, status.capacity],
    Array(4).fill(undefined),
  );
  assert.is(await fleet.get('leases', 'kube-node-lease/foreign'), undefined);
  assert.equal([device.execs, (await fleet.get('pods', 'not-for-us')).status.phase], [[], 'Pending']);
});

test('of two namespaces that want one name the first keeps it, and the second gets a clean Node later', async (context) => {
  await Promise.all(['first', 'second'].map((name) => fleet.createNamespace(name)));
  await online(context, fleet, 'first/twin', { node: { labels: { owner: 'first' } } });
  await new WireDevice(context, await fleet.addDevice('second/twin')).connect();
  await fleet.when(
    'edgedevices',
    'second/twin',
    (device) => condition(device, 'Ready').reason === 'NodeNameTaken',
  );
  const before = await markByHand('twin');
  assert.is(before.spec.providerID, 'motelet://first/twin');
  await fleet.remove('edgedevices', 'first/twin');
  const { metadata, spec } = await successor(before);
  assert.equal(
    [spec.providerID, metadata.labels['motelet.dev/namespace']],
    ['motelet://second/twin', 'second'],
  );
  assert.equal(
    [metadata.labels.owner, metadata.labels['by-hand'], spec.unschedulable],
    Array(3).fill(undefined),
  );
  await fleet.when(
    'leases',
    'kube-node-lease/twin',
    (lease) => lease.metadata.ownerReferences[0].uid === metadata.uid,
  );
});

test('deleting the EdgeDevice cuts the device off, and leaves no Node, Lease, pod or RuntimeClass', async (context) => {
  await fleet.createNamespace('retired');
  const device = await online(context, fleet, 'retired/retired');
  await startJob(device, 'retired/job');
  await fleet.when('runtimeclasses', 'motelet-retired', Boolean);
  await fleet.when('leases', 'kube-node-lease/retired', Boolean);
  await fleet.remove('edgedevices', 'retired/retired');
  await disconnected(device);
  await nothingIsLeftOf('retired');
  await rejection(device.connect());
});

test('an EdgeDevice that is deleted and made again at once has a working Node', async (context) => {
  await online(context, fleet, 'again', { node: { labels: { life: 'first' } } });
  await fleet.remove('edgedevices', 'again');
  const device = await new WireDevice(context, await fleet.addDevice('again')).connect();
  await isHeard(fleet, device);
  await fleet.when(
    'nodes',
    'again',
    (node) => isReady(node) && !node.metadata.deletionTimestamp && !node.metadata.labels.life,
  );
  await fleet.when('leases', 'kube-node-lease/again', Boolean);
});

test('what was deleted while the gateway was down is cleaned up, or made again, when it starts', async (context) => {
  await fleet.createNamespace('missed');
  await startJob(await online(context, fleet, 'missed/missed'), 'missed/job');
  await fleet.when('runtimeclasses', 'motelet-missed', Boolean);
  const device = await online(context, fleet, 'restored', { node: { labels: { site: 'north' } } });
  const before = await markByHand('restored');
  await fleet.gateway.kill();
  await fleet.remove('edgedevices', 'missed/missed');
  await fleet.remove('nodes', 'restored');
  await fleet.startGateway();
  await nothingIsLeftOf('missed');
  await device.connect();
  assertMarked(await successor(before));
});

test('through a restart within the grace a Node stays Ready, and its ext info goes on counting', async (context) => {
  const device = new WireDevice(context, await fleet.addDevice('steady', AT_ONCE));
  device.status.extInfo = [COUNTER];
  await device.connect();
  const { connection } = (await fleet.when('edgedevices', 'steady', isReady)).status;
  const lease = await fleet.when('leases', 'kube-node-lease/steady', Boolean);
  await fleet.gateway.stop();
  await fleet.startGateway(['--restart-grace=1h']);
  await fleet.when('leases', 'kube-node-lease/steady', ({ spec }) => spec.renewTime > lease.spec.renewTime);
  await settledWrites(fleet);
  const waiting = await fleet.get('nodes', 'steady');
  assert.equal(
    [isReady(waiting), waiting.metadata.labels.connects, waiting.status.capacity.cpu],
    [true, '1', '4'],
  );
  await device.connect();
  await fleet.when('nodes', 'steady', (node) => node.metadata.labels.connects === '2');
  assert.equal((await fleet.get('edgedevices', 'steady')).status.connection, connection);
});

test('a device that does not return within --restart-grace is NotReady, and says so', async (context) => {
  await online(context, fleet, 'lost', AT_ONCE);
  await fleet.when('edgedevices', 'lost', isReady);
  await fleet.gateway.kill();
  await fleet.startGateway(['--restart-grace=300ms']);
  assert.match(await incident(fleet, 'lost', 'lastDisconnect', 'GatewayRestarted'), 'did not reconnect');
  assert.not(isReady(await fleet.get('nodes', 'lost')));
});

test.run();
