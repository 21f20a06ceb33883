import type { Taint } from '../../kube/objects.ts';
import { matchesSelector, selects, tolerates } from '../../kube/selectors.ts';
import { isOwnDevice } from '../../resources/advertisement.ts';
import type { FleetJob } from '../../resources/fleet-job.ts';
import { CORDON_ANNOTATION, NAMESPACE_KEY, QUEUED } from '../../resources/names.ts';
import type { PodTemplate } from '../../fleet/once-pod.ts';
import { shortageFor } from '../../fleet/store/capacity.ts';
import { isRegistered, labelsOf, type FleetEntry } from '../../fleet/store/entry.ts';

export const OFFLINE = 'DeviceOffline';
export const ASLEEP = 'DeviceSleeping';

const PARKED = 'DeviceParked';

const CORDON: Taint = { key: 'node.kubernetes.io/unschedulable', effect: 'NoSchedule' };
const BY_PHASE: Record<string, string | undefined> = {
  Disabled: 'DeviceDisabled',
  Installing: 'DeviceInstalling',
  InstallFailed: 'DeviceInstalling',
  Standby: PARKED,
  Waking: PARKED,
  WakeFailed: PARKED,
  Parking: PARKED,
  Sleeping: ASLEEP,
  Running: QUEUED,
  // A job is how an unhealthy device gets fixed.
  Unhealthy: QUEUED,
};

const templates = new WeakMap<object, PodTemplate>();

/** The API server checks it only when a pod is made from it, and keeps the nulls of YAML keys that were left blank. */
export function templateOf({ spec: { template } }: FleetJob): PodTemplate {
  const clean =
    templates.get(template) ??
    (JSON.parse(JSON.stringify(template), (_, value: unknown) => value ?? undefined) as PodTemplate);
  templates.set(template, clean);
  return clean;
}

export function isTarget(job: FleetJob, entry: FleetEntry): boolean {
  const { device, nodeName: name } = entry;
  if (
    device?.metadata.namespace !== job.metadata.namespace ||
    device.spec.awaitingApproval ||
    !isOwnDevice(device)
  )
    return false;
  const labels = labelsOf(entry);
  const { spec } = templateOf(job);
  return matchesSelector(job.spec.selector, labels) && selects(spec, { name, labels });
}

/** What a device that has yet to run the job is waiting for. */
export function awaitedBy(job: FleetJob, entry: FleetEntry): string {
  const byPhase = BY_PHASE[entry.device?.status?.phase ?? ''] ?? OFFLINE;
  if (byPhase !== QUEUED && byPhase !== ASLEEP) return byPhase;
  if (!isRegistered(entry)) return 'NoNode';
  const template = templateOf(job);
  const { metadata, spec } = entry.node;
  const isCordonedByHand = spec.unschedulable && metadata.annotations?.[CORDON_ANNOTATION] !== 'true';
  if (isCordonedByHand && !tolerates(template.spec, CORDON)) return 'Cordoned';
  if (spec.taints?.some((taint) => isOperators(taint) && !tolerates(template.spec, taint))) return 'Tainted';
  const lacking = shortageFor(template, entry);
  return lacking ? `OutOf${lacking}` : byPhase;
}

function isOperators({ key, effect }: Taint): boolean {
  return effect !== 'PreferNoSchedule' && key !== NAMESPACE_KEY && !key.startsWith('node.kubernetes.io/');
}
