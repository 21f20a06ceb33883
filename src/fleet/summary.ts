import { conditionOf } from '../kube/conditions.ts';
import { PHASES } from '../resources/device-phase.ts';
import type { Advice } from '../resources/edge-device.ts';
import { MILLI } from '../resources/quantity.ts';
import { allocatableOf, freeOf, requestedOf, sumOf, type Amounts } from './store/capacity.ts';
import { isAbsent, isOffered, isRegistered, type DeviceEntry } from './store/entry.ts';

/** In cores, bytes or pieces. `free` is on devices that take pods now. */
export type Usage = Record<string, { requested: number; allocatable: number; free: number }>;

export interface FleetSummary {
  devices: number;
  phases: Record<string, number>;
  cordoned: number;
  resources: Usage;
  attention: { device: string; phase: string; advice: Advice[] }[];
}

const UNATTENDED: Advice = {
  reason: 'NoGateway',
  problem: 'no gateway renews its Lease, so what is shown of it is out of date',
  action: 'find out why no gateway serves it: motelet doctor',
};

/** Only a gateway writes a device's status, but the control plane notices when none looks after its Node. */
export function isUnattended(entry: DeviceEntry): boolean {
  const ready = conditionOf(entry.node?.status?.conditions, 'Ready');
  return !isAbsent(entry) && ready?.reason === 'NodeStatusUnknown';
}

/** Until a gateway has seen it, a device has no status. */
export function phaseShown(entry: DeviceEntry): string {
  return isUnattended(entry) ? 'Unknown' : (entry.device.status?.phase ?? 'Pending');
}

export function adviceShown(entry: DeviceEntry): Advice[] {
  return [...(isUnattended(entry) ? [UNATTENDED] : []), ...(entry.device.status?.advice ?? [])];
}

export function usageOf(entries: DeviceEntry[]): Usage {
  const registered = entries.filter(isRegistered);
  const requested = sumOf(registered.map(requestedOf));
  const allocatable = sumOf(registered.map(allocatableOf));
  const free = sumOf(registered.filter(isOffered).map(freeOf));
  return Object.fromEntries(
    [...allocatable.keys()].sort().map((name) => {
      const units = (amounts: Amounts): number => Number((amounts.get(name) ?? 0n) / MILLI) / 1000;
      return [name, { requested: units(requested), allocatable: units(allocatable), free: units(free) }];
    }),
  );
}

export function summarise(entries: DeviceEntry[]): FleetSummary {
  const phases = new Map<string, number>(PHASES.map((phase) => [phase, 0]));
  for (const phase of entries.map(phaseShown)) phases.set(phase, (phases.get(phase) ?? 0) + 1);
  return {
    devices: entries.length,
    phases: Object.fromEntries([...phases].filter(([, count]) => count > 0)),
    cordoned: entries.filter(({ node }) => node?.spec.unschedulable).length,
    resources: usageOf(entries),
    attention: entries.flatMap((entry) => {
      const advice = adviceShown(entry);
      return advice.length > 0 ? { device: entry.key, phase: phaseShown(entry), advice } : [];
    }),
  };
}
