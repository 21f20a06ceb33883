import { GROUP, isQualifiedName, isUnderDomain, SIMULATED_LABEL } from './names.ts';

/** Keys here place the cluster's own workloads, or steer its network plug-in, its cloud or its autoscaler. */
const RESERVED_DOMAINS = [
  GROUP,
  'kubernetes.io',
  'k8s.io',
  'x-k8s.io',
  'k3s.io',
  'cattle.io',
  'openshift.io',
  'cilium.io',
  'projectcalico.org',
  'coreos.com',
  'k8s.ovn.org',
  'karpenter.sh',
  'amazonaws.com',
  'k8s.aws',
  'azure.com',
  'cloud.google.com',
  'gke.io',
];
/** They only describe the device. */
const OPERATORS_MAY_SET = [
  'kubernetes.io/arch',
  'kubernetes.io/os',
  'node.kubernetes.io/instance-type',
  'topology.kubernetes.io/region',
  SIMULATED_LABEL,
];

/** A device may not set such a label or annotation on its Node. */
export function isReservedKey(key: string): boolean {
  return isUnderDomain(key, RESERVED_DOMAINS);
}

/** Whether an EdgeDevice may put this label or annotation on its Node. Its author may be any tenant. */
export function isTenantsKey(key: string): boolean {
  return isQualifiedName(key) && (!isReservedKey(key) || OPERATORS_MAY_SET.includes(key));
}
