import { conditionOf } from '../../kube/conditions.ts';
import { deviceLabels } from '../../kube/node-marks.ts';
import type { Node, Pod } from '../../kube/objects.ts';
import type { EdgeDevice } from '../../resources/edge-device.ts';
import { POOL_LABEL } from '../../resources/names.ts';
import type { Peripheral } from '../../resources/peripheral.ts';

/** A pod that is bound to a node, or that is about to be created there. */
export interface PlacedPod {
  metadata: { namespace: string; name: string; annotations?: Record<string, string> };
  spec: Pod['spec'];
}

/** All that the cluster holds about one device. It never changes: a change makes a new entry. */
export interface FleetEntry {
  /** `<namespace>/<name>` of the device. For what a deleted device has left behind, its Node's name. */
  readonly key: string;
  readonly nodeName: string;
  /** Its status is the device's report. */
  readonly device: EdgeDevice | undefined;
  /** Undefined until there is one, once it is deleted, and while its name is another's. */
  readonly node: Node | undefined;
  readonly peripherals: readonly Peripheral[];
  /** Those that have not finished. */
  readonly pods: readonly PlacedPod[];
}

export type DeviceEntry = FleetEntry & { device: EdgeDevice };

/** Those of its Node or, while it has none, those that it is going to get. */
export function labelsOf({ node, device }: FleetEntry): Record<string, string> {
  if (node || !device) return node?.metadata.labels ?? {};
  const { pool } = device.status ?? {};
  return { ...deviceLabels(device), ...(pool && { [POOL_LABEL]: pool.name }) };
}

/** Whether it has a device and a Node that is here to stay. */
export function isRegistered(entry: FleetEntry): entry is DeviceEntry & { node: Node } {
  return Boolean(entry.device && entry.node && !entry.node.metadata.deletionTimestamp);
}

export function isAbsent(entry: Pick<FleetEntry, 'device'> | undefined): boolean {
  const { connected, wakeBy } = entry?.device?.status?.connection ?? {};
  return !connected && !wakeBy;
}

export function isAsleep(entry: FleetEntry | undefined): boolean {
  return entry?.device?.status?.connection?.wakeBy !== undefined;
}

/** Whether its free capacity may be promised to ordinary pods. */
export function isOffered(entry: FleetEntry): boolean {
  return (
    isRegistered(entry) &&
    entry.device.status?.phase === 'Running' &&
    !entry.node.spec.unschedulable &&
    conditionOf(entry.node.status?.conditions, 'Ready')?.status === 'True'
  );
}
