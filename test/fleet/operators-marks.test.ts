import * as assert from 'uvu/assert';
import { addSite, simulate } from '../support/fleet-jobs.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { poolsOf } from '../support/pools.ts';
import { suite } from '../support/suite.ts';

const test = suite('what an operator puts on a Node');
let fleet: Fleet;

test.before(async (context) => {
  fleet = await startFleet(context, { gateway: ['--cordon-budget=2'] });
});

const markOf = (node: any) => node.metadata.annotations['motelet.dev/cordoned'];
function makeIt(name: string, command: 'true' | 'false') {
  const check = { name: 'app', command: [command], critical: true, period: '1s', failureThreshold: 1 };
  return fleet.patch('edgedevices', name, { spec: { health: { cordonAfter: '0s', checks: [check] } } });
}

test('a drain under our cordon keeps it, and a deleted pod does not', async (context) => {
  await simulate(context, fleet, await addSite(fleet, 'ill', 3));
  for (const name of ['ill-1', 'ill-2']) {
    await fleet.runPod(`on-${name}`, name, 'sleep 1000');
    await fleet.podPhase(`on-${name}`, 'Running');
    await makeIt(name, 'false');
    await fleet.when('nodes', name, (node) => markOf(node) === 'true');
  }
  assert.is((await fleet.kubectl(['drain', 'ill-1', '--force'])).code, 0);
  await fleet.kubectl(['delete', 'pod', 'on-ill-2']);
  const cordons = [];
  for (const name of ['ill-1', 'ill-2']) {
    await makeIt(name, 'true');
    cordons.push((await fleet.when('nodes', name, (node) => !markOf(node))).spec.unschedulable);
  }
  assert.equal(cordons, [true, undefined]);
  assert.match((await fleet.event('ill-1', 'CordonKept')).message, 'kubectl uncordon ill-1');
});

test("a pool member's taint, label and cordon outlast parking and the gateway, until they are removed", async (context) => {
  const pools = poolsOf(fleet);
  const marks = ({ metadata, spec }: any) => [
    spec.taints
      .filter(({ key }: any) => !key.startsWith('node.kubernetes.io/') && key !== 'motelet.dev/namespace')
      .map(({ key, value, effect }: any) => `${key}=${value}:${effect}`),
    metadata.labels.rack,
    spec.unschedulable,
  ];
  const park = async () => {
    await pools.set('kept', { replicas: 0 });
    await fleet.gone('nodes', 'kept-1');
  };
  const wake = async () => {
    await pools.set('kept', { replicas: 1 });
    const node = await fleet.nodeReady('kept-1');
    await pools.phase('kept-1', 'Running');
    return node;
  };
  await pools.create('kept');
  await simulate(context, fleet, await addSite(fleet, 'kept', 1));
  await wake();
  await fleet.kubectl(['taint', 'node', 'kept-1', 'fan=broken:NoExecute']);
  await fleet.kubectl(['label', 'node', 'kept-1', 'rack=7']);
  await fleet.kubectl(['cordon', 'kept-1']);
  await park();
  await fleet.gateway.stop();
  await fleet.startGateway();
  assert.equal(marks(await wake()), [['fan=broken:NoExecute'], '7', true]);

  await fleet.kubectl(['taint', 'node', 'kept-1', 'fan-', 'ToBeDeletedByClusterAutoscaler=1:NoSchedule']);
  await park();
  await fleet.remove('devicepools', 'kept');
  assert.equal(marks(await fleet.nodeReady('kept-1')), [[], '7', undefined]);
  await fleet.when('edgedevices', 'kept-1', ({ status }) => !status.parkedNode);
});

test.run();
