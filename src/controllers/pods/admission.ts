import { hasPortConflict } from '../../kube/host-ports.ts';
import type { Node, Pod } from '../../kube/objects.ts';
import { isHugePages, requestedNames, requestOf } from '../../kube/pod-facts.ts';
import { selects, tolerates } from '../../kube/selectors.ts';
import { PERIPHERAL_PREFIX } from '../../resources/names.ts';
import { divideUp, MILLI, ONE, parseQuantity } from '../../resources/quantity.ts';
import type { Cause } from '../../formats/cause.ts';

/** The Node as it is about to be: a pod may be judged before its device's first report has been written. */
export interface NodeFacts {
  name: string;
  labels: Record<string, string>;
  allocatable: Record<string, string>;
  taints: NonNullable<Node['spec']['taints']>;
}

/** Its slot is the one that the Node keeps for the host pod. If it failed, its replacement would take that slot again. */
export const WAITING_FOR_SLOT: Cause = {
  reason: 'WaitingForSlot',
  message:
    "the device runs as many pods as its spec.pod.allocatable allows; the Node's last slot is the host pod's",
};

const rejected = (reason: string, why: string): Cause => ({
  reason,
  message: `Pod was rejected: ${why}`,
});

function shortage(pod: Pod, others: Pod[], { allocatable }: NodeFacts): Cause | undefined {
  // A pod waits for a peripheral rather than fail.
  const named = requestedNames(pod).filter((name) => !name.startsWith(PERIPHERAL_PREFIX));
  // A device that reports no capacity is not held to one. An extended resource that the Node lacks may be the
  // cluster's, which the scheduler was told to leave out.
  for (const resource of named.filter((name) => name in allocatable || isHugePages(name))) {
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

/** Why a kubelet would fail this pod rather than start it beside `others`, if so. */
export function admissionFailure(pod: Pod, others: Pod[], node: NodeFacts): Cause | undefined {
  const short = shortage(pod, others, node);
  if (short) return short;
  if (!selects(pod.spec, node)) {
    return rejected(
      'NodeAffinity',
      "Predicate NodeAffinity failed: node(s) didn't match Pod's node affinity/selector",
    );
  }
  if (hasPortConflict(pod, others)) {
    return rejected(
      'NodePorts',
      "Predicate NodePorts failed: node(s) didn't have free ports for the requested pod ports",
    );
  }
  if (node.taints.some((taint) => taint.effect === 'NoExecute' && !tolerates(pod.spec, taint))) {
    return rejected(
      'TaintToleration',
      "Predicate TaintToleration failed: node(s) had taints that the pod didn't tolerate",
    );
  }
  return undefined;
}
