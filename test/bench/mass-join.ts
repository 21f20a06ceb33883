import { leaseTime } from '../../src/kube/objects.ts';
import { pathOf } from '../../src/kube/paths.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { isReady } from '../support/objects.ts';
import { observe } from '../support/observer.ts';
import type { Context } from '../support/suite.ts';
import { gatewaysClient, inParallel } from './bare-client.ts';
import { register, startCrowd } from './crowd.ts';
import { LONG_WAIT, settled } from './gateway-costs.ts';
import { measure, report, timed } from './report.ts';
import { SLOW_LEASES } from './scale.ts';

const DEVICES = 2000;

const isSchedulable = (node: any) => isReady(node) && node.spec.taints.length === 1;

/** Resolves to a function that waits until every Node is schedulable and has its host pod. */
async function watchJoining(context: Context, fleet: Fleet) {
  const nodes = new Set<string>();
  const pods = new Set<string>();
  const untilNodes = await observe(
    context,
    fleet,
    'nodes',
    (node) => isSchedulable(node) && nodes.add(node.metadata.name),
  );
  const untilPods = await observe(
    context,
    fleet,
    'pods',
    (pod) => isReady(pod) && pods.add(pod.metadata.name),
  );
  return async () => {
    await untilNodes(() => nodes.size >= DEVICES, LONG_WAIT.timeoutMs);
    await untilPods(() => pods.size >= DEVICES, LONG_WAIT.timeoutMs);
  };
}

/** The fewest writes that the gateway ever makes for a device, with copies of its objects. */
async function bareJoin(context: Context, sample: Record<'node' | 'device' | 'pod', any>) {
  const fleet = await startFleet(context, SLOW_LEASES);
  await fleet.gateway.stop();
  const client = gatewaysClient(context, fleet);
  const joined = await watchJoining(context, fleet);
  return timed(async () => {
    await register(fleet, 'bare', DEVICES);
    const { items } = await fleet.admin.get<any>(pathOf('edgedevices'));
    await inParallel(DEVICES, async (at) => {
      const { name, namespace } = items[at].metadata;
      const { node, device, pod } = JSON.parse(
        JSON.stringify(sample).replaceAll(sample.node.metadata.name, name),
      );
      const fresh = ({ labels, annotations, finalizers }: any) => ({ name, labels, annotations, finalizers });
      const { uid } = (await client.create<any>(pathOf('nodes'), { ...node, metadata: fresh(node.metadata) }))
        .metadata;
      const ownerReferences = [{ apiVersion: 'v1', kind: 'Node', name, uid, controller: true }];
      await client.patch(pathOf('nodes', { name }), 'merge', { spec: { taints: node.spec.taints } });
      await client.replace(pathOf('edgedevices', { namespace, name }, 'status'), {
        ...items[at],
        status: device.status,
      });
      const lease = {
        metadata: { name, ownerReferences },
        spec: { holderIdentity: name, renewTime: leaseTime() },
      };
      await client.create(pathOf('leases', { namespace: 'kube-node-lease' }), lease);
      const created = await client.create<any>(pathOf('pods', { namespace }), {
        metadata: { ...fresh(pod.metadata), ownerReferences },
        spec: pod.spec,
      });
      await client.replace(pathOf('pods', { namespace, name }, 'status'), { ...created, status: pod.status });
    });
    await joined();
  });
}

export async function massJoin() {
  let ours = 0;
  let sample = {} as Parameters<typeof bareJoin>[1];
  await measure(async (context) => {
    const fleet = await startFleet(context, SLOW_LEASES);
    const crowd = startCrowd(context);
    const joined = await watchJoining(context, fleet);
    ours = await timed(async () => {
      crowd.connect({ url: fleet.url, devices: await register(fleet, 'mass', DEVICES) });
      await joined();
    });
    await settled(fleet, DEVICES);
    const writes = await fleet.apiWrites();
    report(`API writes per device, when ${DEVICES} join at once`, writes / DEVICES, 'writes', {
      under: 8.05,
    });
    const [node, device, pod] = await Promise.all(
      (['nodes', 'edgedevices', 'pods'] as const).map((kind) => fleet.get(kind, 'mass-1999')),
    );
    sample = { node, device, pod };
    const later = await register(fleet, 'later', 50);
    await settled(fleet, DEVICES);
    crowd.connect({ url: fleet.url, devices: later });
    await settled(fleet, DEVICES + 50);
    report(
      'for a device that is registered long before it connects',
      ((await fleet.apiWrites()) - writes) / 50,
      'writes',
      { under: 8.05 },
    );
  });
  await measure(async (context) => {
    const bare = await bareJoin(context, sample);
    report(`${DEVICES} devices registered, Ready and schedulable in`, ours / 1000, 's');
    report('a bare client making the same writes', bare / 1000, 's');
    report('the one against the other', ours / bare, '×', { under: 1.5 });
  });
}
