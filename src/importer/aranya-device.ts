import { isUsableTaint } from '../kube/node-marks.ts';
import type { EdgeDeviceSpecInput } from '../resources/edge-device.ts';
import { DNS_LABEL_PATTERN, ROLE_PREFIX } from '../resources/names.ts';
import { isTenantsKey } from '../resources/node-keys.ts';
import type { AranyaNode, Manifest } from './aranya-schema.ts';
import type { DeviceEntry } from './entry.ts';

const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';
const UNUSABLE_KEY = "the key is invalid, or reserved for the cluster's own nodes";
/** aranya overruled a manifest on these. Here they would take effect. */
const OVERRULED_LABEL = /^(kubernetes\.io\/(arch|os)|arhat\.dev\/(role|name|namespace|arch))$/;

function roleOf([key, value]: [string, string]): string | undefined {
  const role = key.startsWith(ROLE_PREFIX)
    ? key.slice(ROLE_PREFIX.length)
    : key === 'kubernetes.io/role' && value;
  return role && DNS_LABEL_PATTERN.test(role) ? role : undefined;
}

function labelObjection(label: [string, string]): string | undefined {
  if (OVERRULED_LABEL.test(label[0])) return 'aranya ignored it too';
  if (isTenantsKey(label[0])) return undefined;
  return roleOf(label)
    ? 'it becomes one of spec.roles, with the label node-role.kubernetes.io/<role>'
    : UNUSABLE_KEY;
}

function usable(manifest: Manifest, field: 'labels' | 'annotations'): Record<string, string> {
  const entries = Object.entries(manifest.device.spec.node?.[field] ?? {}).filter((entry) => {
    const objection = field === 'labels' ? labelObjection(entry) : !isTenantsKey(entry[0]) && UNUSABLE_KEY;
    if (objection) manifest.leaveOut(['spec', 'node', field, entry[0]], objection);
    return !objection;
  });
  return Object.fromEntries(entries);
}

function nodeOf(manifest: Manifest, { taints, timers, metrics }: AranyaNode): EdgeDeviceSpecInput['node'] {
  return {
    labels: usable(manifest, 'labels'),
    annotations: usable(manifest, 'annotations'),
    taints: taints?.filter(({ key }, at) => {
      if (!isUsableTaint(key)) manifest.leaveOut(['spec', 'node', 'taints', at], UNUSABLE_KEY);
      return isUsableTaint(key);
    }),
    timers,
    metrics: metrics && {
      interval: metrics.enabled ? undefined : '0s',
      collect: metrics.collect?.length ? metrics.collect : undefined,
      extraArgs: metrics.extraArgs,
    },
  };
}

export function deviceOf(manifest: Manifest): DeviceEntry {
  const { metadata, spec } = manifest.device;
  const { connectivity: { method = 'mqtt', mqtt } = {}, node, pod } = spec;
  if (method !== 'mqtt')
    manifest.leaveOut(
      ['spec', 'connectivity', 'method'],
      "Motelet speaks only MQTT; switch the device's agent to it",
    );
  const roles = Object.entries(node?.labels ?? {}).flatMap((label) => roleOf(label) ?? []);
  const annotations = Object.entries(metadata.annotations ?? {}).filter(([key]) => key !== LAST_APPLIED);
  return {
    kind: 'EdgeDevice',
    line: manifest.lineOf([]),
    metadata: { ...metadata, namespace: manifest.namespace, annotations: Object.fromEntries(annotations) },
    spec: {
      roles: roles.length > 0 ? [...new Set(roles)] : undefined,
      connectivity: { mqtt },
      node: node && nodeOf(manifest, node),
      // To aranya, 0 means its default.
      pod: pod && { ...pod, allocatable: pod.allocatable || undefined },
    },
  };
}
