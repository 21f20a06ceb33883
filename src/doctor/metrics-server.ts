import type { KubeClient } from '../kube/client.ts';
import { FORBIDDEN, hasStatus, ignoring, NOT_FOUND } from '../kube/errors.ts';
import { listAll } from '../kube/list-watch.ts';
import type { KubeObject, PodSpec } from '../kube/objects.ts';
import { pathOf } from '../kube/paths.ts';
import { NAMESPACE_KEY } from '../resources/names.ts';
import { clusterLine } from '../command-line/shell-line.ts';
import { flagsOf } from './component-flags.ts';
import type { Check } from './check-context.ts';
import { ok, unknown, warning, type Remedy } from './finding.ts';
import { isReady } from './replica-nodes.ts';
import type { ClusterFlags } from '../command-line/cluster-flags.ts';

const MANIFEST = 'https://github.com/kubernetes-sigs/metrics-server/releases/latest/download/components.yaml';
const NODE_METRICS = `/apis/metrics.k8s.io/v1beta1/nodes?labelSelector=${encodeURIComponent(NAMESPACE_KEY)}`;
const UNAVAILABLE = 503;

export interface Deployment {
  metadata: { name: string; namespace: string };
  spec: { template: { spec: PodSpec } };
}

async function findDeployment(client: KubeClient): Promise<Deployment | undefined> {
  const selection = { path: pathOf('deployments'), query: { fieldSelector: 'metadata.name=metrics-server' } };
  return (await ignoring([FORBIDDEN], listAll<Deployment>(client, selection)))?.items[0];
}

function readItsLog(deployment: Deployment | undefined, flags: ClusterFlags): string[] {
  const namespace = deployment?.metadata.namespace ?? 'kube-system';
  return [clusterLine(flags, 'kubectl', 'logs', 'deployment/metrics-server', '-n', namespace, '--tail=20')];
}

/** The likeliest reason why it does not scrape our Nodes, as far as its Deployment shows. */
export function scrapeRemedy(deployment: Deployment | undefined, flags: ClusterFlags): Remedy {
  const container = deployment?.spec.template.spec.containers[0];
  if (/:v?0\.[0-6]\./.test(container?.image ?? ''))
    return { fix: 'Upgrade metrics-server to 0.7 or later; earlier ones cannot say which Node they scrape.' };
  const given = flagsOf(container ?? {});
  const causes = [
    given.has('node-selector') && "let its --node-selector select devices' Nodes",
    given.get('kubelet-insecure-tls') !== 'true' &&
      'give the gateway a certificate that it trusts, with --kubelet-csr or --kubelet-cert',
    "let it through to the gateway's kubelet port",
  ];
  return {
    fix: `Unless the devices have just connected or report no usage: ${causes.filter(Boolean).join('; ')}. Its log has the cause:`,
    commands: readItsLog(deployment, flags),
  };
}

/** Nothing here is a failure: only `kubectl top` and autoscaling by usage depend on it. */
export const checkMetricsServer: Check = async ({ client, flags, deviceNodes }) => {
  let scraped: Set<string>;
  try {
    const { items } = await client.get<{ items: KubeObject[] | null }>(NODE_METRICS);
    scraped = new Set(items?.map(({ metadata }) => metadata.name));
  } catch (error) {
    if (hasStatus(error, NOT_FOUND)) {
      const commands = [clusterLine(flags, 'kubectl', 'apply', '-f', MANIFEST)];
      return [warning('it is not installed, so kubectl top does not work', { fix: 'Install it:', commands })];
    }
    if (!hasStatus(error, UNAVAILABLE)) throw error;
    const commands = readItsLog(await findDeployment(client), flags);
    return [warning('it is registered, but does not answer', { fix: 'See why it is not ready:', commands })];
  }
  const ready = (await deviceNodes()).filter(isReady);
  if (ready.length === 0) return [unknown('it answers, but no device is connected for it to scrape')];
  // Some devices have no usage to report, so a few that are missing mean nothing.
  const count = ready.filter(({ metadata }) => scraped.has(metadata.name)).length;
  if (count > 0) return [ok(`it has the usage of ${count} of ${ready.length} connected devices`)];
  return [warning('it has the usage of no device', scrapeRemedy(await findDeployment(client), flags))];
};
