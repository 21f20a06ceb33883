import type { DevicePool } from '../resources/device-pool.ts';
import type { EdgeDevice } from '../resources/edge-device.ts';
import {
  ADVERTISEMENT_LABEL,
  ALLOW_PREFIX,
  GPU_LABEL,
  isQualifiedName,
  NAMESPACE_KEY,
  POOL_LABEL,
  ROLE_PREFIX,
} from '../resources/names.ts';
import { isTenantsKey } from '../resources/node-keys.ts';
import { nodeNameOf } from './device-nodes.ts';
import type { Taint } from './objects.ts';

export const ARCH_LABEL = 'kubernetes.io/arch';
export const HOSTNAME_LABEL = 'kubernetes.io/hostname';
export const ZONE_LABEL = 'topology.kubernetes.io/zone';
export const REGION_LABEL = 'topology.kubernetes.io/region';
export const LEGACY_ZONE_LABEL = 'failure-domain.beta.kubernetes.io/zone';
export const LEGACY_REGION_LABEL = 'failure-domain.beta.kubernetes.io/region';
/** Offline devices must not count as an outage of the cluster, and a device's address is the gateway's. */
const EXCLUSION_LABELS = [
  'node.kubernetes.io/exclude-disruption',
  'node.kubernetes.io/exclude-from-external-load-balancers',
];
/** The keys of the control plane's taints for a Node that has failed. */
export const NOT_READY = 'node.kubernetes.io/not-ready';
export const UNREACHABLE = 'node.kubernetes.io/unreachable';
export const OUTAGE_TAINTS = [NOT_READY, UNREACHABLE];

type Strings = Record<string, string>;

export function usableEntries(entries: Strings): Strings {
  return Object.fromEntries(Object.entries(entries).filter(([key]) => isTenantsKey(key)));
}

export function isUsableTaint(key: string): boolean {
  return isQualifiedName(key) && key !== NAMESPACE_KEY;
}

/** Only the presence of such a label counts, and others set it with values of their own. */
export function isValueFree(key: string): boolean {
  return EXCLUSION_LABELS.includes(key) || key.startsWith(ROLE_PREFIX);
}

export function poolLabels({ metadata, spec: { gpu } }: DevicePool): Strings {
  return { [POOL_LABEL]: metadata.name, ...(gpu && { [GPU_LABEL]: gpu.type }) };
}

/** The labels of the device's Node. By default, what it reported comes from its status. */
export function deviceLabels(
  device: EdgeDevice,
  reported: Strings = device.status?.machine?.labels ?? {},
  allow: string[] = device.status?.agent?.allow ?? [],
): Strings {
  const { metadata, spec } = device;
  return {
    ...Object.fromEntries(EXCLUSION_LABELS.map((key) => [key, 'true'])),
    ...reported,
    ...usableEntries(spec.node.labels),
    ...Object.fromEntries(allow.map((feature) => [ALLOW_PREFIX + feature, 'true'])),
    ...Object.fromEntries((spec.roles ?? []).map((role) => [ROLE_PREFIX + role, ''])),
    ...(spec.borrowed && {
      [ADVERTISEMENT_LABEL]: spec.borrowed.advertisement,
      [ARCH_LABEL]: spec.borrowed.architecture,
    }),
    [HOSTNAME_LABEL]: nodeNameOf(device),
    [NAMESPACE_KEY]: metadata.namespace,
  };
}

export function namespaceTaint(namespace: string): Taint {
  return { key: NAMESPACE_KEY, value: namespace, effect: 'NoSchedule' };
}

/** The taints that its Node has for good. */
export function deviceTaints({ metadata, spec }: EdgeDevice): Taint[] {
  const own = spec.node.taints.filter(({ key }) => isUsableTaint(key));
  return [
    namespaceTaint(metadata.namespace),
    ...own.map((taint) => ({ ...taint, value: taint.value || undefined })),
  ];
}

export const taintId = ({ key, effect }: Taint): string => `${key}:${effect}`;
