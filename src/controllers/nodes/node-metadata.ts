import { MANAGED_ANNOTATION } from '../../kube/device-nodes.ts';
import {
  ARCH_LABEL,
  deviceLabels,
  deviceTaints,
  isUsableTaint,
  isValueFree,
  poolLabels,
  taintId,
  usableEntries,
} from '../../kube/node-marks.ts';
import type { Node, Taint } from '../../kube/objects.ts';
import { installStateOf } from '../../resources/device-phase.ts';
import type { EdgeDevice } from '../../resources/edge-device.ts';
import {
  DIALECT_KEY,
  INSTALLING_TAINT,
  isLabelValue,
  PARKING_TAINT,
  WITHDRAWN_TAINT,
} from '../../resources/names.ts';
import { isTenantsKey } from '../../resources/node-keys.ts';
import { isPinned } from '../../resources/pool-member.ts';
import { isStockDialect, isStockDevice } from '../../resources/stock-dialects.ts';
import { copiesOf, evictionZoneLabel, withoutCopies } from './eviction-zone.ts';
import type { MetadataField } from '../../node/ext-info.ts';
import { managedOn, setByOthers, type Managed } from '../../node/managed-keys.ts';
import type { VirtualNode } from '../../node/virtual-node.ts';

/** A kubelet sets a beta twin of each. The control plane would add ours, in the queue in which it taints real nodes. */
const TWINNED_LABELS = ['kubernetes.io/os', ARCH_LABEL];

export interface NodeMetadata {
  labels: Record<string, string>;
  annotations: Record<string, string>;
  taints: Taint[];
}

/** The keys of an EdgeDevice's spec that cannot go on a Node. They are left out, and hold nothing up. */
export function unusableKeys({ spec: { node } }: EdgeDevice): string[] {
  const keys = [...Object.keys(node.labels), ...Object.keys(node.annotations)].filter(
    (key) => !isTenantsKey(key),
  );
  return [...keys, ...node.taints.map(({ key }) => key).filter((key) => !isUsableTaint(key))];
}

/** Go's name for an architecture, as kubernetes.io/arch has it. */
export function kubernetesArch(arch: string): string {
  const aliases = new Map([
    ['x86', '386'],
    ['x86_64', 'amd64'],
    ['aarch64', 'arm64'],
  ]);
  return aliases.get(arch) ?? arch.replace(/^armv[5-7]\w*$/, 'arm').replace(/^(mips.*)hf$/, '$1');
}

export function platformLabels(virtual: VirtualNode, node: Node | undefined): Record<string, string> {
  const known = node?.status?.nodeInfo;
  const { os = known?.operatingSystem ?? '', arch = known?.architecture ?? '' } = virtual.status.system ?? {};
  const labels = { 'kubernetes.io/os': os, [ARCH_LABEL]: kubernetesArch(arch) };
  return Object.fromEntries(Object.entries(labels).filter(([, value]) => value && isLabelValue(value)));
}

/** Of a stock device. One that speaks several names its own first. */
function dialectOf({ status, device }: VirtualNode): string | undefined {
  const { agent = device.status?.agent } = status;
  const [dialect] = isStockDevice(agent) ? (agent?.name?.split(',') ?? []) : [];
  return isStockDialect(dialect) ? dialect : undefined;
}

function ownLabels(
  virtual: VirtualNode,
  node: Node | undefined,
  othersLabels: Record<string, string>,
): Record<string, string> {
  const { device, pool } = virtual;
  const { agent = device.status?.agent } = virtual.status;
  const dialect = dialectOf(virtual);
  const labels: Record<string, string> = {
    ...(dialect && { [DIALECT_KEY]: dialect }),
    ...deviceLabels(device, platformLabels(virtual, node), agent?.allow ?? []),
    ...(pool && poolLabels(pool)),
  };
  for (const [key, value] of Object.entries(node?.metadata.labels ?? {}))
    if (isValueFree(key) && key in labels) labels[key] = value;
  for (const key of TWINNED_LABELS) if (labels[key]) labels[`beta.${key}`] = labels[key];
  return { ...labels, ...evictionZoneLabel({ ...othersLabels, ...labels }, virtual.realNodes) };
}

function ownAnnotations({ device, pool, nodeName }: VirtualNode): Record<string, string> {
  return {
    ...usableEntries(device.spec.node.annotations),
    // All our Nodes share one address, so metrics-server must say which it means.
    'metrics.k8s.io/resource-metrics-path': `/metrics/nodes/${nodeName}/resource`,
    ...(pool && isPinned(device) && { 'cluster-autoscaler.kubernetes.io/scale-down-disabled': 'true' }),
  };
}

function ownTaints(virtual: VirtualNode): Taint[] {
  const { device } = virtual;
  const taints: Taint[] = [
    ...deviceTaints(device),
    ...(dialectOf(virtual) ? [{ key: DIALECT_KEY, effect: 'PreferNoSchedule' }] : []),
    ...(installStateOf(device) === 'done' ? [] : [{ key: INSTALLING_TAINT, effect: 'NoSchedule' }]),
    ...(device.status?.pool?.state === 'Parking' ? [{ key: PARKING_TAINT, effect: 'NoSchedule' }] : []),
    ...(device.spec.borrowed?.drainingSince ? [{ key: WITHDRAWN_TAINT, effect: 'NoSchedule' }] : []),
  ];
  return [...new Map(taints.map((taint) => [taintId(taint), taint])).values()];
}

/** What the Node should carry: ours, the device's, and untouched all that others put on `node`. */
export function wantedMetadata(virtual: VirtualNode, node: Node | undefined): NodeMetadata {
  const before = managedOn(node);
  const othersLabels = withoutCopies(setByOthers(node, 'labels'), before.labels);
  const own = { labels: ownLabels(virtual, node, othersLabels), annotations: ownAnnotations(virtual) };
  const others = {
    // A copy goes only when the label that it was made from does.
    labels: { ...copiesOf(own.labels, node?.metadata.labels), ...othersLabels },
    annotations: setByOthers(node, 'annotations'),
  };
  const reported = virtual.status.extInfo ?? before.extInfo;
  const merge = (field: MetadataField): { all: Record<string, string>; ext: Record<string, string> } => {
    const operators = { ...others[field], ...own[field] };
    const ext = Object.fromEntries(
      Object.entries(reported[field]).filter(([key]) => !Object.hasOwn(operators, key)),
    );
    return { all: { ...ext, ...operators }, ext };
  };
  const labels = merge('labels');
  const annotations = merge('annotations');
  const taints = ownTaints(virtual);
  const managed: Managed = {
    version: 1,
    labels: Object.keys(own.labels).sort(),
    annotations: Object.keys(own.annotations).sort(),
    taints: taints.map(taintId),
    extInfo: { labels: labels.ext, annotations: annotations.ext },
  };
  return {
    labels: labels.all,
    annotations: { ...annotations.all, [MANAGED_ANNOTATION]: JSON.stringify(managed) },
    taints: mergeTaints(node?.spec.taints ?? [], taints, before.taints),
  };
}

/** Keeps the order and the times of those that stay, so that an unchanged list compares equal. */
function mergeTaints(current: Taint[], own: Taint[], unwanted: string[]): Taint[] {
  const missing = new Map(own.map((taint) => [taintId(taint), taint]));
  const kept = current.flatMap((taint) => {
    const wanted = missing.get(taintId(taint));
    if (missing.delete(taintId(taint))) return [{ ...taint, value: wanted?.value }];
    return unwanted.includes(taintId(taint)) ? [] : [taint];
  });
  return [...kept, ...missing.values()];
}
