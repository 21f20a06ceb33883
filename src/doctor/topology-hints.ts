import { listAll } from '../kube/list-watch.ts';
import { ZONE_LABEL } from '../kube/node-marks.ts';
import { keyOf, type KubeObject } from '../kube/objects.ts';
import { pathOf } from '../kube/paths.ts';
import type { Check } from './check-context.ts';
import { failure, ok, warning } from './finding.ts';
import { isReady } from './replica-nodes.ts';
import { patchLine } from './workloads.ts';

/** The first that a Service has decides. */
const ANNOTATIONS = ['service.kubernetes.io/topology-aware-hints', 'service.kubernetes.io/topology-mode'];
const PATCH = {
  metadata: { annotations: Object.fromEntries(ANNOTATIONS.map((key) => [key, null])) },
  spec: { trafficDistribution: 'PreferClose' },
};

function isWeighedByCpu({ metadata: { annotations = {} } }: KubeObject): boolean {
  const [mode] = ANNOTATIONS.flatMap((key) => annotations[key] ?? []);
  return mode === 'Auto' || mode === 'auto';
}

/**
 * That mode weighs zones by the CPUs of all Ready Nodes but the control plane's, and gives up at one without
 * a zone. So a device either turns it off or draws hints to itself, and only the Service can avoid both.
 */
export const checkTopologyHints: Check = async ({ client, flags, deviceNodes, realNodes }) => {
  const zones = new Set((await realNodes()).flatMap(({ metadata }) => metadata.labels?.[ZONE_LABEL] ?? []));
  if (zones.size < 2) return [ok('the cluster has no two zones to route by')];
  const { items } = await listAll<KubeObject>(client, { path: pathOf('services'), metadataOnly: true });
  const isOff = (await deviceNodes()).some(isReady);
  const findings = items.filter(isWeighedByCpu).map((service) =>
    (isOff ? failure : warning)(
      `Service ${keyOf(service)} has topology-mode Auto, which gives no hints while a device is Ready, so its traffic crosses zones`,
      {
        fix: 'Use trafficDistribution (Kubernetes 1.31 and later), here and in the chart or manifest that it comes from. It keeps traffic in its zone, without weighing zones by their CPUs:',
        commands: [patchLine(flags, 'Service', service, PATCH)],
      },
    ),
  );
  return findings.length > 0 ? findings : [ok('no Service has hints that devices affect')];
};
