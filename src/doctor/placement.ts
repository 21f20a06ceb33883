import type { V1NodeSelectorTerm } from '@kubernetes/client-node';
import { HOSTNAME_LABEL, namespaceTaint } from '../kube/node-marks.ts';
import type { Json, Node, PodSpec } from '../kube/objects.ts';
import { selects, tolerates } from '../kube/selectors.ts';
import { GROUP, HOST_IMAGE, HOSTEXEC_IMAGE, NAMESPACE_KEY } from '../resources/names.ts';
import { inOrder, someOf } from '../views/columns.ts';

export type Target = { metadata: Pick<Node['metadata'], 'name' | 'labels'>; spec: Node['spec'] };

/** Stands for the devices that have yet to join. */
export const ANY_DEVICE: Target = {
  metadata: {
    name: '',
    labels: { [NAMESPACE_KEY]: 'default', [HOSTNAME_LABEL]: '', 'kubernetes.io/os': 'linux' },
  },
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

export function isSelected(pod: PodSpec, { metadata: { name, labels = {} } }: Target): boolean {
  return (pod.nodeName ?? name) === name && selects(pod, { name, labels });
}

export function isTolerated(pod: PodSpec, { spec: { taints = [] } }: Target): boolean {
  // Kubernetes's own taints pass, and it lets a DaemonSet tolerate most of them anyway.
  return taints
    .filter(({ key, effect }) => effect !== 'PreferNoSchedule' && !key.startsWith('node.kubernetes.io/'))
    .every((taint) => tolerates(pod, taint));
}

export function landsOn(pod: PodSpec, node: Target): boolean {
  return isSelected(pod, node) && isTolerated(pod, node);
}

export function someNames(nodes: Target[]): string {
  return someOf(inOrder(nodes.map(({ metadata }) => metadata.name)), 3);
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
