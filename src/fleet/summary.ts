import { PHASES } from '../resources/device-phase.ts';
import type { Advice } from '../resources/edge-device.ts';
import { MILLI } from '../resources/quantity.ts';
import { allocatableOf, freeOf, requestedOf, sumOf, type Amounts } from './store/capacity.ts';
import { isOffered, isRegistered, type DeviceEntry } from './store/entry.ts';

/** In cores, bytes or pieces. `free` is on devices that take pods now. */
export type Usage = Record<string, { requested: number; allocatable: number; free: number }>;

export interface FleetSummary {
  devices: number;
  phases: Record<string, number>;
  cordoned: number;
  resources: Usage;
  attention: { device: string; phase: string; advice: Advice[] }[];
}

/** Until a gateway has seen it, a device has no status. */
export const phaseShown = ({ device }: DeviceEntry): string => device.status?.phase ?? 'Pending';

export function usageOf(entries: DeviceEntry[]): Usage {
  const registered = entries.filter(isRegistered);
  const [requested, allocatable] = [sumOf(registered.map(requestedOf)), sumOf(registered.map(allocatableOf))];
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
      const { advice = [] } = entry.device.status ?? {};
      return advice.length > 0 ? { device: entry.key, phase: phaseShown(entry), advice } : [];
    }),
  };
}
