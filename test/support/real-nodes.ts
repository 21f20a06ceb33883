import { pathOf } from '../../src/kube/paths.ts';
import type { Fleet } from './fleet.ts';
import { path } from './objects.ts';
import type { Context } from './suite.ts';
import { until } from './until.ts';

/** With these, a Node stays Ready though nothing renews its Lease. */
export const PATIENT_CONTROLLERS = ['--node-monitor-grace-period=1h', '--node-monitor-period=200ms'];
export const ZONE = 'topology.kubernetes.io/zone';

/** As another controller would. */
export function writeNodeStatus(fleet: Fleet, name: string, status: object) {
  return fleet.admin.patch<any>(path('nodes', name, 'status'), 'strategic', { status });
}

/** A Ready Node that is not a device's, until the test ends. No kubelet is behind it. */
export async function addRealNode(
  { defer }: Context,
  fleet: Fleet,
  name: string,
  { labels = {}, spec = {} } = {},
) {
  const capacity = { cpu: '4', memory: '8Gi', pods: '110' };
  await fleet.create('nodes', name, {
    metadata: { labels: { 'kubernetes.io/hostname': name, 'kubernetes.io/os': 'linux', ...labels } },
    spec,
    status: { capacity, allocatable: capacity, conditions: [{ type: 'Ready', status: 'True' }] },
  });
  defer(() => fleet.kubectl(['delete', 'node', name, '--ignore-not-found']));
  await fleet.when('nodes', name, (node) => !JSON.stringify(node.spec).includes('not-ready'));
}

export function podTemplate(app: string, spec: object = {}) {
  const containers = [{ name: 'main', image: 'example.com/app' }];
  return { metadata: { labels: { app } }, spec: { containers, terminationGracePeriodSeconds: 0, ...spec } };
}

export async function addDeployment(
  { defer }: Context,
  fleet: Fleet,
  app: string,
  { replicas = 1, ...spec }: Record<string, unknown>,
) {
  await fleet.create('deployments', app, {
    spec: {
      replicas,
      selector: { matchLabels: { app } },
      template: podTemplate(app, spec),
      strategy: { type: 'Recreate' },
    },
  });
  defer(() => fleet.remove('deployments', app));
}

/** Constraints that leave a pod Pending rather than skew it. */
export function spreadOver(app: string, ...keys: string[]) {
  const common = { maxSkew: 1, whenUnsatisfiable: 'DoNotSchedule', labelSelector: { matchLabels: { app } } };
  return { topologySpreadConstraints: keys.map((topologyKey) => ({ topologyKey, ...common })) };
}

/** Resolves to the app's pods once they are on just these Nodes. */
export function placedOn(fleet: Fleet, app: string, nodeNames: string[]) {
  return until(`${app} to be on ${nodeNames.join()}`, async () => {
    const { items } = await fleet.admin.get<any>(`${pathOf('pods')}?labelSelector=app=${app}`);
    const placed = items.flatMap((pod: any) => pod.spec.nodeName ?? []).sort();
    if (placed.join() !== nodeNames.join()) throw new Error(`it is on ${placed.join()}`);
    return items as any[];
  });
}

/** As their kubelets would report it. */
export async function startPods(fleet: Fleet, pods: any[]) {
  for (const [at, { metadata }] of pods.entries()) {
    const ip = `10.1.0.${at + 1}`;
    const conditions = [{ type: 'Ready', status: 'True' }];
    const status = { phase: 'Running', podIP: ip, podIPs: [{ ip }], conditions };
    await fleet.admin.patch(path('pods', metadata.name, 'status'), 'strategic', { status });
  }
}

/** Waits until the Service's endpoints are hinted to just these zones. `prod` runs before each look. */
export function hintedZones(fleet: Fleet, service: string, zones: string, prod?: () => Promise<unknown>) {
  return until(`hints for "${zones}"`, async () => {
    await prod?.();
    const query = `labelSelector=kubernetes.io/service-name=${service}`;
    const { items } = await fleet.admin.get<any>(`${pathOf('endpointslices')}?${query}`);
    const endpoints = items.flatMap((slice: any) => slice.endpoints ?? []);
    const hinted = endpoints.flatMap(({ hints }: any) => hints?.forZones[0].name ?? []);
    return hinted.sort().join() === zones;
  });
}
