import * as assert from 'uvu/assert';
import { wire } from '../../src/protocol/envelope.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { condition, isReady } from '../support/objects.ts';
import { writeNodeStatus } from '../support/real-nodes.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';
import { Cmd, HEALTHY, Msg, WireDevice } from '../support/wire-device.ts';
import { isHeard, online, rejection, taintsOf } from '../support/wire-fleet.ts';

const test = suite('nodes');
const { LABEL } = wire.NodeExtInfo.Target;
const { ADD } = wire.NodeExtInfo.Operator;
const { NUMBER } = wire.NodeExtInfo.ValueType;
const OWN_TAINT = 'motelet.dev/namespace=default:NoSchedule';
let fleet: Fleet;

test.before(async (context) => {
  fleet = await startFleet(context, { gateway: ['--lease-interval=200ms'] });
});

const told = (object: any, type: string) =>
  `${condition(object, type)?.status} ${condition(object, type)?.reason}`;
const label = (targetKey: string, value: string) => ({ target: LABEL, targetKey, value });
const labelled = (name: string, key: string, value: string | undefined) =>
  fleet.when('nodes', name, (node) => node.metadata.labels[key] === value);
const renewal = async (name: string) =>
  (await fleet.get('leases', `kube-node-lease/${name}`))?.spec.renewTime;

async function renewals(name: string, count: number) {
  const times = new Set<string>();
  await until(`${count} renewals`, async () => times.add(await renewal(name)).size > count + 1);
}

test('a device that has never connected has a Node that is not Ready, and no Lease', async () => {
  await fleet.addDevice('unseen');
  const device = await fleet.when('edgedevices', 'unseen', ({ status }) => status.nodeName === 'unseen');
  assert.equal(
    [device.status.phase, device.status.connection],
    ['Pending', { connected: false, gateway: `127.0.0.1:${fleet.ports.kubelet}` }],
  );
  const node = await fleet.get('nodes', 'unseen');
  assert.equal([node.status.phase, told(node, 'Ready')], ['Pending', 'False NeverConnected']);
  assert.is(await renewal('unseen'), undefined);
});

test('a connected device is a Ready Node that says what it is and has', async (context) => {
  await online(context, fleet, 'pi', { nodeName: 'pi-node', pod: { allocatable: 5 } });
  const node = await fleet.when('nodes', 'pi-node', (each) => taintsOf(each).join() === OWN_TAINT);
  const { metadata, spec, status } = node;
  assert.is(spec.providerID, 'motelet://default/pi');
  const labels = {
    'motelet.dev/namespace': 'default',
    'kubernetes.io/hostname': 'pi-node',
    'kubernetes.io/os': 'linux',
    'kubernetes.io/arch': 'arm',
    'node.kubernetes.io/exclude-disruption': 'true',
    'node.kubernetes.io/exclude-from-external-load-balancers': 'true',
  };
  assert.equal(metadata.labels, { ...metadata.labels, ...labels });
  for (const amounts of [status.capacity, status.allocatable]) {
    assert.equal([amounts.cpu, amounts.memory, amounts['ephemeral-storage']], ['4', '1Gi', '8Gi']);
  }
  assert.is(status.capacity.pods, '6', 'with room for the host pod');
  const { osImage, kernelVersion, bootID, architecture } = status.nodeInfo;
  assert.equal([osImage, kernelVersion, bootID, architecture], ['Test Linux', '6.1.0', 'boot-1', 'arm']);
  assert.equal(status.addresses, [{ type: 'InternalIP', address: '127.0.0.1' }]);
  assert.equal([status.phase, status.daemonEndpoints.kubeletEndpoint.Port], ['Running', fleet.ports.kubelet]);
  assert.equal(
    [told(node, 'Ready'), told(node, 'MemoryPressure')],
    ['True DeviceReady', 'False DeviceHasSufficientMemory'],
  );
  await fleet.when('edgedevices', 'pi', isReady);
  assert.match(
    (await fleet.kubectl(['get', 'ed', 'pi'])).stdout,
    /pi +Running +pi-node +true .* DeviceReady/,
  );
  assert.is(await fleet.get('nodes', 'pi'), undefined);
});

test('unasked reports change the conditions, with reasons, and the phase', async (context) => {
  const device = await online(context, fleet, 'ailing');
  device.report({ conditions: { ready: 2, memory: 2, disk: 2, pid: 0, network: 2 } });
  const node = await fleet.when('nodes', 'ailing', (each) => !isReady(each));
  assert.equal(
    ['Ready', 'MemoryPressure', 'DiskPressure', 'PIDPressure', 'NetworkUnavailable'].map((type) =>
      told(node, type),
    ),
    [
      'False DeviceNotReady',
      'True DeviceHasInsufficientMemory',
      'True DeviceHasDiskPressure',
      'Unknown NotReported',
      'True DeviceNetworkIsDown',
    ],
  );
  await fleet.when('edgedevices', 'ailing', ({ status }) => status.phase === 'Unhealthy');
  device.report({ conditions: HEALTHY });
  await fleet.when('edgedevices', 'ailing', ({ status }) => status.phase === 'Running');
  await fleet.when('nodes', 'ailing', (each) => isReady(each) && taintsOf(each).join() === OWN_TAINT);
});

test('parts that a report leaves out keep their earlier values', async (context) => {
  const device = await online(context, fleet, 'partial');
  device.report({ conditions: { ...HEALTHY, disk: 2 }, extInfo: [label('site', 'north')] });
  device.report({ capacity: { cpuCount: 2, memoryBytes: 1001 } });
  const node = await fleet.when('nodes', 'partial', ({ status }) => status.capacity.cpu === '2');
  assert.equal(
    [node.status.capacity.memory, node.status.nodeInfo.osImage, told(node, 'DiskPressure')],
    ['1001', 'Test Linux', 'True DeviceHasDiskPressure'],
  );
  await labelled('partial', 'site', 'north');
});

test('a device that reports nothing, or nonsense, is Ready all the same', async (context) => {
  const nonsense = {
    systemInfo: { os: 'not a label!', arch: '\u001b[2J', osImage: 'two\nlines' },
    capacity: { cpuCount: 2 ** 63, memoryBytes: 2 ** 63 },
  };
  for (const [name, status] of Object.entries({ nothing: {}, nonsense })) {
    await Object.assign(new WireDevice(context, await fleet.addDevice(name)), { status }).connect();
    assert.is((await fleet.nodeReady(name)).metadata.labels['kubernetes.io/os'], undefined);
  }
  assert.is((await fleet.get('nodes', 'nonsense')).status.nodeInfo.osImage, 'two lines');
});

test('a device is asked once, unless forceSyncInterval is set', async (context) => {
  const quiet = await online(context, fleet, 'quiet');
  const polled = await online(context, fleet, 'polled');
  const questions = ({ commands }: WireDevice) =>
    commands
      .filter(({ kind }) => kind === Cmd.NODE_INFO_GET)
      .map(({ payload }) => wire.NodeInfoGetCmd.decode(payload).kind);
  const { ALL, DYN } = wire.NodeInfoGetCmd.Kind;
  polled.status = { conditions: { ...HEALTHY, pid: 2 } };
  await fleet.patch('edgedevices', 'polled', { spec: { node: { timers: { forceSyncInterval: '1s' } } } });
  await fleet.when(
    'nodes',
    'polled',
    (node) => told(node, 'PIDPressure') === 'True DeviceHasInsufficientPID',
  );
  await until('a second poll', () => questions(polled).length >= 3);
  assert.equal([questions(quiet), questions(polled).slice(0, 3)], [[ALL], [ALL, DYN, DYN]]);
});

test('the Lease is renewed while the device is there, comes back if deleted, and stops once its Node is Unknown', async (context) => {
  await online(context, fleet, 'clock');
  const device = await online(context, fleet, 'leased', { connectivity: { offlineAfter: '0s' } });
  await renewals('leased', 1);
  await fleet.remove('leases', 'kube-node-lease/leased');
  const lease = await fleet.when('leases', 'kube-node-lease/leased', Boolean);
  assert.is(lease.metadata.ownerReferences[0].uid, (await fleet.get('nodes', 'leased')).metadata.uid);
  device.drop();
  await fleet.when('nodes', 'leased', (node) => !isReady(node));
  await renewals('leased', 2);
  const lastHeartbeatTime = new Date(Date.now() - 30_000).toISOString();
  await writeNodeStatus(fleet, 'leased', { conditions: [{ type: 'Ready', lastHeartbeatTime }] });
  await fleet.when('nodes', 'leased', (node) => condition(node, 'Ready').status === 'Unknown');
  await renewals('clock', 1);
  const last = await renewal('leased');
  await renewals('clock', 3);
  assert.is(await renewal('leased'), last);
  await device.connect();
  await renewals('leased', 1);
});

test('a device that falls silent is NotReady and Unknown after offlineAfter, and says why', async (context) => {
  const device = await online(context, fleet, 'silent', { connectivity: { offlineAfter: '500ms' } });
  const before = (await fleet.when('edgedevices', 'silent', isReady)).status.connection;
  assert.ok(before.connected && Date.parse(before.since));
  device.drop();
  const { status } = await fleet.when('edgedevices', 'silent', (each) => !each.status.connection.connected);
  const { since, lastDisconnect } = status.connection;
  assert.equal(
    [status.phase, lastDisconnect.reason, lastDisconnect.time],
    ['Unknown', 'ConnectionLost', since],
  );
  assert.is(told(await fleet.get('nodes', 'silent'), 'Ready'), 'False DeviceOffline');
  assert.is((await fleet.event('silent', 'DeviceDisconnected')).type, 'Warning');
  await device.connect();
  assert.match((await fleet.event('silent', 'DeviceConnected')).message, '127.0.0.1');
  assert.equal(
    (await fleet.when('edgedevices', 'silent', isReady)).status.connection.lastDisconnect,
    lastDisconnect,
  );
});

test('a device that says goodbye, by DISCONNECT or by STATE, is Offline', async (context) => {
  const spec = { connectivity: { offlineAfter: '0s' } };
  await (await online(context, fleet, 'by-disconnect', spec)).client.endAsync();
  const device = await online(context, fleet, 'by-state', spec);
  const payload = wire.StateMsg.encode({ kind: wire.StateMsg.Kind.OFFLINE }).finish();
  device.send({ kind: Msg.STATE, complete: true, payload });
  await isHeard(fleet, device);
  device.drop();
  for (const name of ['by-disconnect', 'by-state']) {
    const { status } = await fleet.when('edgedevices', name, (each) => each.status.connection.lastDisconnect);
    assert.equal([status.phase, status.connection.lastDisconnect.reason], ['Offline', 'Goodbye'], name);
  }
});

test('labels, annotations and taints follow the spec, and those of others and a cordon survive', async (context) => {
  const taints = [
    { key: 'gpu', value: 'old', effect: 'NoSchedule' as const },
    { key: 'brief', effect: 'PreferNoSchedule' as const },
  ];
  const device = await online(context, fleet, 'shared', {
    connectivity: { offlineAfter: '0s' },
    node: { labels: { site: 'north', constructor: 'x' }, annotations: { note: 'ours' }, taints },
  });
  await fleet.plane.kubectl(['label', 'node', 'shared', 'theirs=1']);
  await fleet.plane.kubectl(['annotate', 'node', 'shared', 'theirs=2']);
  await fleet.plane.kubectl(['taint', 'node', 'shared', 'gpu=theirs:PreferNoSchedule']);
  await fleet.plane.kubectl(['cordon', 'shared']);
  const first = await fleet.get('nodes', 'shared');
  assert.equal([first.metadata.labels.constructor, first.metadata.annotations.note], ['x', 'ours']);
  assert.ok(taintsOf(first).includes('brief:PreferNoSchedule'));
  device.drop();
  await fleet.when('nodes', 'shared', (node) => !isReady(node));
  await device.connect();
  const node = {
    labels: { site: 'south', constructor: null },
    annotations: null,
    taints: [{ ...taints[0], value: 'new' }],
  };
  await fleet.patch('edgedevices', 'shared', { spec: { node } });
  const expected = [
    'gpu=new:NoSchedule',
    'gpu=theirs:PreferNoSchedule',
    OWN_TAINT,
    'node.kubernetes.io/unschedulable:NoSchedule',
  ];
  const { metadata, spec } = await fleet.when(
    'nodes',
    'shared',
    (each) => taintsOf(each).join() === expected.join(),
  );
  const { labels, annotations } = metadata;
  assert.equal(
    [labels.site, Object.hasOwn(labels, 'constructor'), annotations.note],
    ['south', false, undefined],
  );
  assert.equal([labels.theirs, annotations.theirs, spec.unschedulable], ['1', '2', true]);
});

test('our label and taint come back when they are taken off', async (context) => {
  await online(context, fleet, 'stripped');
  await fleet.patch('nodes', 'stripped', {
    metadata: { labels: { 'motelet.dev/namespace': 'other' } },
    spec: { taints: null },
  });
  await labelled('stripped', 'motelet.dev/namespace', 'default');
  await fleet.when('nodes', 'stripped', (node) => taintsOf(node).includes(OWN_TAINT));
});

test('invalid and reserved keys in the spec are named and left out, and block nothing', async (context) => {
  const labels = {
    good: 'yes',
    'not valid': 'x',
    'motelet.dev/namespace': 'other',
    'allow.motelet.dev/host': 'true',
  };
  await online(context, fleet, 'typo', {
    node: { labels, taints: [{ key: 'a/b/c', effect: 'NoSchedule' }] },
  });
  const shown = (await fleet.get('nodes', 'typo')).metadata.labels;
  assert.equal(
    Object.keys(labels).map((key) => shown[key]),
    ['yes', undefined, 'default', undefined],
  );
  const device = await fleet.when('edgedevices', 'typo', isReady);
  assert.is(told(device, 'Accepted'), 'False UnusableKeys');
  assert.match(condition(device, 'Accepted').message, /not valid.*a\/b\/c/);
});

test('ext info reaches the Node, adds once for each connection, and goes when it is no longer listed', async (context) => {
  const device = new WireDevice(context, await fleet.addDevice('informed'));
  const counter = { ...label('connects', '1\n'), operator: ADD, valueType: NUMBER };
  device.status.extInfo = [
    counter,
    label('site', 'north\n'),
    { targetKey: 'example.com/note', value: 'a b' },
  ];
  await device.connect();
  const { labels, annotations } = (await labelled('informed', 'connects', '1')).metadata;
  assert.equal([labels.site, annotations['example.com/note']], ['north', 'a b']);
  device.drop();
  device.status.extInfo = [counter];
  await device.connect();
  const { metadata } = await labelled('informed', 'connects', '2');
  assert.equal([metadata.labels.site, metadata.annotations['example.com/note']], [undefined, undefined]);
  assert.is((await isHeard(fleet, device)).metadata.labels.connects, '2');
  device.drop();
  device.status.extInfo = [];
  await device.connect();
  await labelled('informed', 'connects', undefined);
});

test('a bad list gives an Event, changes no key, and does not hold up the status', async (context) => {
  const device = await online(context, fleet, 'pushy');
  device.report({ extInfo: [label('site', 'north')] });
  await labelled('pushy', 'site', 'north');
  device.report({
    capacity: { cpuCount: 8 },
    extInfo: [label('site', 'south'), label('node-role.kubernetes.io/master', '')],
  });
  const { labels } = (await fleet.when('nodes', 'pushy', ({ status }) => status.capacity.cpu === '8'))
    .metadata;
  assert.equal([labels.site, labels['node-role.kubernetes.io/master']], ['north', undefined]);
  assert.match((await fleet.event('pushy', 'ExtInfoRejected')).message, 'node-role.kubernetes.io/master');
});

test("a device can neither change nor remove the operator's labels, even one that it set first", async (context) => {
  const device = await online(context, fleet, 'overruled', { node: { labels: { 'in-spec': 'operator' } } });
  device.report({ extInfo: [label('taken-over', 'device')] });
  await labelled('overruled', 'taken-over', 'device');
  await fleet.plane.kubectl([
    'label',
    '--overwrite',
    'node',
    'overruled',
    'on-node=operator',
    'taken-over=operator',
  ]);
  await isHeard(fleet, device);
  const keys = ['in-spec', 'on-node', 'taken-over'];
  for (const key of keys) device.report({ extInfo: [label(key, 'device')] });
  device.report({ extInfo: [label('free', 'device')] });
  const { labels } = (await labelled('overruled', 'free', 'device')).metadata;
  assert.equal(
    keys.map((key) => labels[key]),
    Array(3).fill('operator'),
  );
  await until('an Event for each', async () => {
    const events = await fleet.plane.kubectl([
      'get',
      'events',
      '--field-selector=involvedObject.name=overruled',
    ]);
    return keys.every((key) => events.includes(`"${key}": the operator set this key`));
  });
});

test('the API server refuses a spec that is wrong, and a change of nodeName', async () => {
  const specs = [
    { connectivity: { offlineAfter: '10' } },
    { connectivity: { offlineAfter: '-1s' } },
    { node: { timers: { forceSyncInterval: '1d' } } },
    ...['a/#', 'a/+/b', '$SYS', 'a/', 'a/json'].map((topicNamespace) => ({
      connectivity: { mqtt: { topicNamespace } },
    })),
    { auth: { passwordHashes: ['plain text'] } },
    { node: { labels: { site: 'two words' } } },
    { pod: { allocatable: -1 } },
    { nodeName: 'Upper' },
  ];
  const create = (name: string, spec?: object) =>
    fleet.create('edgedevices', name, { apiVersion: 'motelet.dev/v1alpha1', kind: 'EdgeDevice', spec });
  for (const spec of specs)
    assert.is((await rejection(create('invalid', spec))).status, 422, JSON.stringify(spec));
  assert.match((await rejection(create('n'.repeat(64)))).message, 'at most 63');
  assert.is((await create('unnamed')).spec.connectivity.offlineAfter, '10s');
  await create('named', { nodeName: 'first' });
  for (const [name, spec] of [
    ['named', { nodeName: 'second' }],
    ['named', { nodeName: null }],
    ['named', null],
    ['unnamed', { nodeName: 'late' }],
  ] as const) {
    assert.match(
      (await rejection(fleet.patch('edgedevices', name, { spec }))).message,
      'nodeName cannot be changed',
    );
  }
});

test.run();
