import * as assert from 'uvu/assert';
import { generatePassword } from '../../src/identity/passwords.ts';
import { registerDevice } from '../../src/identity/registration.ts';
import { NODE_FINALIZER } from '../../src/kube/device-nodes.ts';
import { isReserved, recordedRanges, SHARED_RANGE_RECORD } from '../../src/kube/shared-range.ts';
import { doctorOf, found } from '../support/doctor.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { condition, isReady, path } from '../support/objects.ts';
import { writeNodeStatus } from '../support/real-nodes.ts';
import { startReplica } from '../support/replicas.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';
import { WireDevice } from '../support/wire-device.ts';
import { taintsOf } from '../support/wire-fleet.ts';

const test = suite('node ranges');
/** Eight ranges of each family. */
const controllerManager = ['--allocate-node-cidrs', '--cluster-cidr=10.244.0.0/21,fd00:244::/61'];
const BINDING = '/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings/motelet-node-range';
const BURST = 40;
let fleet: Fleet;
let doctor: ReturnType<typeof doctorOf>;

test.before(async (context) => {
  // A control plane of its own, as only there can the controllers be restarted.
  fleet = await startFleet(context, { controlPlane: { apiServer: [], controllerManager } });
  doctor = doctorOf(fleet);
});

const allNodes = async () => (await fleet.admin.get<any>('/api/v1/nodes')).items as any[];
const rangeOf = async (name: string) =>
  (await fleet.when('nodes', name, ({ spec }) => spec.podCIDRs)).spec.podCIDRs.join();
const shared = async () => recordedRanges(await fleet.get('runtimeclasses', SHARED_RANGE_RECORD)).join();
const findings = async (...patterns: RegExp[]) =>
  found(
    (await doctor.examine()).filter(({ status }) => ['warning', 'failure'].includes(status)),
    'node-cidrs',
    ...patterns,
  );

async function addRealNode(name: string) {
  await fleet.create('nodes', name);
  return rangeOf(name);
}

async function removeDevices(names: string[]) {
  await Promise.all(names.map((name) => fleet.remove('edgedevices', name)));
  await until(
    'their Nodes to go',
    async () => !(await allNodes()).some(({ metadata }) => names.includes(metadata.name)),
    {
      timeoutMs: 120_000,
    },
  );
}

const burst = Array.from({ length: BURST }, (_, at) => `burst-${at}`);

test('a burst of devices on two replicas takes one range of an empty cluster, and a real node gets another', async (context) => {
  const replica = await startReplica(context, fleet);
  const passwordHash = generatePassword().hash;
  await Promise.all(
    burst.map((name) => registerDevice(fleet.admin, { namespace: 'default', name, passwordHash, spec: {} })),
  );
  await until(
    'their Nodes',
    async () => (await allNodes()).filter(({ spec }) => spec.podCIDRs).length === BURST,
    {
      timeoutMs: 120_000,
    },
  );
  await new WireDevice(context, { ...(await fleet.addDevice('elsewhere')), url: replica.url }).connect();
  await fleet.nodeReady('elsewhere');
  assert.match(await shared(), /^10\.244\.\d\.0\/24,fd00:244:.*\/64$/);
  assert.equal([...new Set((await allNodes()).map(({ spec }) => spec.podCIDRs.join()))], [await shared()]);
  assert.is.not(await addRealNode('server'), await shared());
  await findings();
});

test("a deleted device's Node frees the range in the controller manager, and still no real node gets it", async () => {
  await removeDevices(burst.splice(1));
  const names = ['a', 'b', 'c', 'd', 'e', 'f'];
  const ranges = [await rangeOf('server'), await shared()];
  for (const name of names) ranges.push(await addRealNode(name));
  assert.is(new Set(ranges.join().split(',')).size, 16);

  await fleet.gateway.stop();
  await fleet.create('nodes', 'late');
  // Each try frees the range, until the allocator comes to it before a sharer changes.
  await until('the range to be offered and refused', async () => {
    const spec = { providerID: 'motelet://default/passing', podCIDRs: ranges[1]!.split(',') };
    await fleet.create('nodes', 'passing', { spec });
    await fleet.remove('nodes', 'passing');
    await fleet.patch('nodes', 'late', { metadata: { labels: { try: String(Date.now()) } } });
    const { items } = await fleet.admin.get<any>(
      '/api/v1/events?fieldSelector=involvedObject.name=late,reason=CIDRAssignmentFailed',
    );
    return items.length > 0;
  });
  assert.not((await fleet.get('nodes', 'late')).spec.podCIDRs);
  await fleet.startGateway();
  await fleet.remove('nodes', 'a');
  await fleet.patch('nodes', 'late', { metadata: { labels: { try: 'last' } } });
  // The allocator leaks nothing over a refusal.
  assert.is(await rangeOf('late'), ranges[2]);
  for (const name of ['late', ...names.slice(1)]) await fleet.remove('nodes', name);
});

test('the controller manager starts again over the shared range', async () => {
  await fleet.plane.stopControllers();
  await fleet.plane.startControllers({ controllerManager });
  assert.is.not(await addRealNode('after-restart'), await shared());
  await fleet.remove('nodes', 'after-restart');
});

test("a device's coming and going leaves the controller manager no condition, taint or label to write", async (context) => {
  await fleet.plane.stopControllers();
  const isTainted = (...keys: string[]) =>
    fleet.when('nodes', 'brief', (node) => {
      const outages = taintsOf(node).flatMap(
        (id) => /(not-ready|unreachable):NoSchedule/.exec(id)?.[1] ?? [],
      );
      return outages.join() === keys.join();
    });
  const agent = fleet.startAgent(context, await fleet.addDevice('brief'));
  await fleet.nodeReady('brief');
  const { labels } = (await isTainted()).metadata;
  assert.is(labels['beta.kubernetes.io/os'], 'linux');
  assert.is(labels['beta.kubernetes.io/arch'], labels['kubernetes.io/arch']);
  await agent.stop();
  await isTainted('not-ready');
  const lastHeartbeatTime = new Date(Date.now() - 28_000).toISOString();
  await writeNodeStatus(fleet, 'brief', { conditions: [{ type: 'Ready', lastHeartbeatTime }] });
  const node = await isTainted('unreachable');
  for (const type of ['Ready', 'DiskPressure'])
    assert.equal([condition(node, type).status, condition(node, type).reason], ['Unknown', 'DeviceOffline']);
  agent.start();
  assert.is(condition(await isTainted(), 'Ready').status, 'True');
  await agent.stop();
  await removeDevices(['brief']);
  await fleet.plane.startControllers({ controllerManager });
});

test('a deleted record is written again', async () => {
  const range = await shared();
  const { metadata } = await fleet.get('runtimeclasses', SHARED_RANGE_RECORD);
  await fleet.remove('runtimeclasses', SHARED_RANGE_RECORD);
  await fleet.when('runtimeclasses', SHARED_RANGE_RECORD, (record) => record.metadata.uid !== metadata.uid);
  assert.is(await shared(), range);
});

test('without the policy nothing more is shared; doctor restores it, and gives back the ranges that Nodes took', async (context) => {
  const range = await shared();
  await fleet.admin.delete(BINDING);
  await until('the policy to end', async () => !(await isReserved(fleet.admin, range.split(','))));
  await fleet.gateway.stop();
  await fleet.startGateway();
  // As every Node did before there was a shared range.
  fleet.startAgent(context, await fleet.addDevice('early'));
  const own = await rangeOf('early');
  assert.is.not(own, range);
  await fleet.runPod('steady', 'early', 'sleep 3600', { restartPolicy: 'Always' });
  const before = await fleet.when('pods', 'steady', isReady);

  await doctor.applyFixes(await findings(/^failure: no admission policy keeps the range/));
  await until('the policy to hold', () => isReserved(fleet.admin, range.split(',')));
  await fleet.gateway.stop();
  await fleet.startGateway();
  await fleet.when('edgedevices', 'early', ({ status }) => status.connection.connected);
  assert.is(await rangeOf('early'), own);

  await doctor.applyFixes(
    await findings(/^warning: 1 of the devices' Nodes hold a range of their own: early$/),
  );
  await fleet.when('nodes', 'early', ({ spec }) => spec.podCIDRs.join() === range);
  const after = await fleet.when('pods', 'steady', isReady);
  assert.equal(after.status.containerStatuses, before.status.containerStatuses);
  await findings();
});

test("a device's Node that found no range left is given the shared one, and takes none from a real node", async () => {
  await fleet.gateway.stop();
  await fleet.plane.stopControllers();
  await fleet.addDevice('passed-over');
  await fleet.create('nodes', 'passed-over', {
    metadata: { finalizers: [NODE_FINALIZER] },
    spec: { providerID: 'motelet://default/passed-over' },
  });
  await fleet.startGateway();
  assert.is(await rangeOf('passed-over'), await shared());
  await fleet.plane.startControllers({ controllerManager });
});

test('a recorded range that no Node has any more is not written again, as the cluster may have another by now', async () => {
  await removeDevices([...burst, 'elsewhere', 'early', 'passed-over']);
  await fleet.remove('nodes', 'server');
  await fleet.plane.stopControllers();
  await fleet.plane.startControllers({
    controllerManager: ['--allocate-node-cidrs', '--cluster-cidr=10.77.0.0/23'],
  });
  await addRealNode('server');
  const names = ['new-1', 'new-2', 'new-3'];
  await Promise.all(names.map((name) => fleet.addDevice(name)));
  assert.equal(await Promise.all(names.map(rangeOf)), Array(3).fill('10.77.1.0/24'));
  assert.is(await shared(), '10.77.1.0/24');
});

test('the range goes back to the cluster with the last device', async () => {
  const range = await shared();
  await removeDevices(['new-1', 'new-2', 'new-3']);
  await fleet.gone('runtimeclasses', SHARED_RANGE_RECORD);
  await until('the policy to let go', async () => !(await isReserved(fleet.admin, [range])));
  assert.is(await addRealNode('heir'), range);
  await fleet.remove('nodes', 'heir');
  for (const name of ['new-1', 'new-2', 'new-3']) await fleet.addDevice(name);
  assert.is(await rangeOf('new-3'), range);
});

test('doctor finds a binding whose policy is gone', async () => {
  await fleet.admin.delete(BINDING.replace('policybindings', 'policies'));
  await doctor.applyFixes(await findings(/^failure: no admission policy keeps the range/));
  await until('the policy to hold', async () => isReserved(fleet.admin, [await shared()]));
});

test("beside kindnet a device's Node has no InternalIP to be routed through, and doctor finds one that has", async (context) => {
  const template = {
    metadata: { labels: { app: 'kindnet' } },
    spec: { containers: [{ name: 'main', image: 'example.com/kindnetd' }], nodeName: 'server' },
  };
  fleet.startAgent(context, await fleet.addDevice('routed'));
  await fleet.runPod('talker', 'routed', 'echo hello');
  await fleet.podPhase('talker', 'Succeeded');
  await fleet.create('daemonsets', 'kube-system/kindnet', {
    spec: { selector: { matchLabels: { app: 'kindnet' } }, template },
  });
  await fleet.create('pods', 'kube-system/kindnet-server', template);
  assert.match((await findings(/^failure: kindnet routes/))[0]!.fix!, '--address-type=ExternalIP');
  await fleet.gateway.stop();
  await fleet.startGateway();
  for (const name of ['routed', 'new-1', 'new-2', 'new-3']) {
    const { status } = await fleet.when(
      'nodes',
      name,
      ({ status }) => status.addresses[0].type !== 'InternalIP',
    );
    assert.equal(status.addresses, [{ type: 'ExternalIP', address: '127.0.0.1' }]);
  }
  await findings();
  await fleet.when('edgedevices', 'routed', ({ status }) => status.connection.connected);
  await until(
    'exec',
    async () => (await fleet.kubectl(['exec', 'routed', '--', 'echo', 'in'])).stdout === 'in\n',
  );
  assert.is((await fleet.kubectl(['logs', 'talker'])).stdout, 'hello\n');

  await fleet.remove('daemonsets', 'kube-system/kindnet');
  await fleet.gateway.stop();
  await fleet.startGateway(['--address-type=InternalIP']);
  const { status } = await fleet.when(
    'nodes',
    'new-1',
    (node) => node.status.addresses[0].type !== 'ExternalIP',
  );
  assert.equal(status.addresses, [{ type: 'InternalIP', address: '127.0.0.1' }]);
});

test("doctor finds a cloud's route controller at work on a device's Node", async () => {
  const conditions = [{ type: 'NetworkUnavailable', status: 'True', reason: 'NoRouteCreated' }];
  await fleet.admin.patch(path('nodes', 'new-1', 'status'), 'strategic', { status: { conditions } });
  assert.match(
    (await findings(/^warning: the cloud's route controller .* 1 of/))[0]!.fix!,
    '--configure-cloud-routes=false',
  );
});

test.run();
