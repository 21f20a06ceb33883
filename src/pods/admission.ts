import type { Container, Node, Pod } from '../kube/objects.ts';
import { PERIPHERAL_PREFIX } from '../resources/names.ts';
import { divideUp, MILLI, ONE, parseQuantity } from '../resources/quantity.ts';
import type { Explanation } from './pod-run.ts';
import { allContainers, isSidecar } from './pod-status.ts';

type Requirement = { key: string; operator: string; values?: string[] };
type Term = { matchExpressions?: Requirement[]; matchFields?: Requirement[] };

/** The Node as it is about to be: a pod may be judged before its device's first report has been written. */
export interface NodeFacts {
  name: string;
  labels: Record<string, string>;
  allocatable: Record<string, string>;
  taints: NonNullable<Node['spec']['taints']>;
}

const rejected = (reason: string, why: string): Explanation => ({
  reason,
  message: `Pod was rejected: ${why}`,
});

function meets({ key, operator, values = [] }: Requirement, labels: Record<string, string>): boolean {
  const value = Object.hasOwn(labels, key) ? labels[key] : undefined;
  switch (operator) {
    case 'In':
    case 'NotIn':
      return (value !== undefined && values.includes(value)) === (operator === 'In');
    case 'Exists':
    case 'DoesNotExist':
      return (value !== undefined) === (operator === 'Exists');
    default:
      return (
        /^-?\d+$/.test(value ?? '') &&
        Math.sign(Number(value) - Number(values[0])) === (operator === 'Gt' ? 1 : -1)
      );
  }
}

/** No terms at all select every node. */
export function matchesTerms(
  terms: Term[] | undefined,
  { name, labels }: Pick<NodeFacts, 'name' | 'labels'>,
): boolean {
  const matches = ({ matchExpressions = [], matchFields = [] }: Term): boolean =>
    matchExpressions.length + matchFields.length > 0 &&
    matchExpressions.every((each) => meets(each, labels)) &&
    matchFields.every((each) => meets(each, { 'metadata.name': name }));
  return terms?.some(matches) ?? true;
}

function selects({ spec }: Pod, node: NodeFacts): boolean {
  const terms =
    spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
  return (
    matchesTerms(terms, node) &&
    Object.entries(spec.nodeSelector ?? {}).every(([key, value]) => node.labels[key] === value)
  );
}

function tolerates({ spec: { tolerations = [] } }: Pod, taint: NodeFacts['taints'][number]): boolean {
  return tolerations.some(
    ({ key, effect, operator, value = '' }) =>
      (!key || key === taint.key) &&
      (!effect || effect === taint.effect) &&
      (operator === 'Exists' || value === (taint.value ?? '')),
  );
}

/** As the scheduler counts it: the larger of all that run together, and each init container with the sidecars before it. */
export function requestOf({ spec }: Pod, resource: string): bigint {
  if (resource === 'pods') return ONE;
  const of = ({ resources }: Pick<Container, 'resources'>): bigint =>
    parseQuantity(resources?.requests?.[resource]);
  let [sidecars, most] = [0n, 0n];
  for (const container of spec.initContainers ?? []) {
    if (isSidecar(container)) sidecars += of(container);
    else if (sidecars + of(container) > most) most = sidecars + of(container);
  }
  const together = spec.containers.reduce((sum, container) => sum + of(container), sidecars);
  return (of(spec) || (together > most ? together : most)) + parseQuantity(spec.overhead?.[resource]);
}

function shortage(pod: Pod, others: Pod[], { allocatable }: NodeFacts): Explanation | undefined {
  const named = [pod.spec, ...allContainers(pod)].flatMap(({ resources }) =>
    // A pod waits for a peripheral rather than fail.
    Object.keys(resources?.requests ?? {}).filter((name) => !name.startsWith(PERIPHERAL_PREFIX)),
  );
  // A device that reports no capacity is not held to one, but for what only a plug-in could give.
  for (const resource of new Set(
    ['pods', ...named].filter((name) => name in allocatable || name.includes('/')),
  )) {
    const requested = requestOf(pod, resource);
    const used = others.reduce((sum, other) => sum + requestOf(other, resource), 0n);
    const capacity = parseQuantity(allocatable[resource]);
    if (requested === 0n || requested + used <= capacity) continue;
    const [a, b, c] = [requested, used, capacity].map((amount) =>
      divideUp(amount, resource === 'cpu' ? MILLI : ONE),
    );
    return rejected(
      `OutOf${resource}`,
      `Node didn't have enough resource: ${resource}, requested: ${a}, used: ${b}, capacity: ${c}`,
    );
  }
  return undefined;
}

function hostPortsOf(pod: Pod): string[] {
  const ports = allContainers(pod).flatMap((container) => container.ports ?? []);
  return ports.flatMap(({ hostPort, protocol }) => (hostPort ? [`${protocol}/${hostPort}`] : []));
}

/** Why a kubelet would fail this pod rather than start it beside `others`, if so. */
export function admissionFailure(pod: Pod, others: Pod[], node: NodeFacts): Explanation | undefined {
  const short = shortage(pod, others, node);
  if (short) return short;
  if (!selects(pod, node)) {
    return rejected(
      'NodeAffinity',
      "Predicate NodeAffinity failed: node(s) didn't match Pod's node affinity/selector",
    );
  }
  if (hostPortsOf(pod).some((port) => others.some((other) => hostPortsOf(other).includes(port)))) {
    return rejected(
      'NodePorts',
      "Predicate NodePorts failed: node(s) didn't have free ports for the requested pod ports",
    );
  }
  if (node.taints.some((taint) => taint.effect === 'NoExecute' && !tolerates(pod, taint))) {
    return rejected(
      'TaintToleration',
      "Predicate TaintToleration failed: node(s) had taints that the pod didn't tolerate",
    );
  }
  return undefined;
}
