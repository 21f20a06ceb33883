import type { V1NodeSelectorTerm } from '@kubernetes/client-node';
import { listAll } from '../../kube/list-watch.ts';
import { namespaceTaint } from '../../kube/node-marks.ts';
import { keyOf, type Json, type KubeObject, type Node, type PodSpec } from '../../kube/objects.ts';
import { pathOf } from '../../kube/paths.ts';
import { selects, tolerates } from '../../kube/selectors.ts';
import { GROUP, HOST_IMAGE, HOSTEXEC_IMAGE, NAMESPACE_KEY } from '../../resources/names.ts';
import { inOrder, someOf } from '../columns.ts';
import type { ClusterFlags } from '../flags.ts';
import { asciiJson, clusterLine } from '../shell-line.ts';
import type { Check } from './examination.ts';
import { failure, ok, warning, type Finding } from './finding.ts';

interface DaemonSet extends KubeObject {
  spec: { template: { spec: PodSpec } };
}
type Target = { metadata: Pick<Node['metadata'], 'name' | 'labels'>; spec: Node['spec'] };

/** Stands for the devices that have yet to join. */
const ANY_DEVICE: Target = {
  metadata: { name: '', labels: { [NAMESPACE_KEY]: 'default', 'kubernetes.io/os': 'linux' } },
  spec: { taints: [namespaceTaint('default')] },
};

const termsOf = ({ affinity }: PodSpec): Json<V1NodeSelectorTerm>[] | undefined =>
  affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;

/** Whoever names something of ours in a pod wants it on devices. Keeping off them by our label does not count. */
export function isForDevices(pod: PodSpec): boolean {
  const sought = (termsOf(pod) ?? [])
    .flatMap(({ matchExpressions = [] }) => matchExpressions)
    .filter(({ operator }) => operator === 'In' || operator === 'Exists');
  const keys = [
    ...Object.keys(pod.nodeSelector ?? {}),
    ...[...sought, ...(pod.tolerations ?? [])].map(({ key }) => key),
  ];
  return (
    keys.some((key) => key?.includes(`${GROUP}/`)) ||
    Boolean(pod.runtimeClassName?.startsWith('motelet-')) ||
    pod.containers.some(({ image = '' }) => [HOST_IMAGE, HOSTEXEC_IMAGE].includes(image.split(':')[0] ?? ''))
  );
}

function landsOn(pod: PodSpec, { metadata: { name, labels = {} }, spec: { taints = [] } }: Target): boolean {
  // Kubernetes's own taints pass, and it lets a DaemonSet tolerate most of them anyway.
  const lasting = taints.filter(
    ({ key, effect }) => effect !== 'PreferNoSchedule' && !key.startsWith('node.kubernetes.io/'),
  );
  return (
    (pod.nodeName ?? name) === name &&
    selects(pod, { name, labels }) &&
    lasting.every((taint) => tolerates(pod, taint))
  );
}

/** A merge patch. Terms are alternatives, and a patch replaces them all, so each is repeated with our requirement. */
export function affinityPatch(pod: PodSpec): object {
  const notDevices = { key: NAMESPACE_KEY, operator: 'DoesNotExist' };
  const nodeSelectorTerms = termsOf(pod)?.map((term) => {
    const { matchExpressions = [], matchFields = [] } = term;
    // An empty term selects no node, and with the requirement it would select all the others.
    if (matchExpressions.length + matchFields.length === 0) return term;
    return { ...term, matchExpressions: [...matchExpressions, notDevices] };
  }) ?? [{ matchExpressions: [notDevices] }];
  const nodeAffinity = { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } };
  return { spec: { template: { spec: { affinity: { nodeAffinity } } } } };
}

function judge(daemonSet: DaemonSet, nodes: Node[], flags: ClusterFlags): Finding | undefined {
  const { name, namespace = '' } = daemonSet.metadata;
  const pod = daemonSet.spec.template.spec;
  if (isForDevices(pod)) return undefined;
  const patch = ['--type=merge', '-p', asciiJson(affinityPatch(pod))];
  const remedy = {
    fix: 'Keep it off them, here and in the chart or manifest that it comes from. This restarts its pods:',
    commands: [clusterLine(flags, 'kubectl', 'patch', 'daemonset', name, '-n', namespace, ...patch)],
  };
  const hit = inOrder(nodes.filter((node) => landsOn(pod, node)).map(({ metadata }) => metadata.name));
  if (hit.length > 0)
    return failure(
      `${keyOf(daemonSet)} lands on ${someOf(hit, 3)}, where its pods can hold up its rollouts`,
      remedy,
    );
  return landsOn(pod, ANY_DEVICE)
    ? warning(`${keyOf(daemonSet)} will land on devices that join`, remedy)
    : undefined;
}

export const checkDaemonSets: Check = async ({ client, flags, deviceNodes }) => {
  const { items } = await listAll<DaemonSet>(client, { path: pathOf('daemonsets') });
  const nodes = await deviceNodes();
  const findings = items.flatMap((daemonSet) => judge(daemonSet, nodes, flags) ?? []);
  return findings.length > 0 ? findings : [ok('none lands on devices by accident')];
};
