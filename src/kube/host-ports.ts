import type { Container } from './objects.ts';
import { isSidecar, type Specified } from './pod-facts.ts';

export type HostPort = NonNullable<Container['ports']>[number] & { hostPort: number; protocol: string };

/** As the scheduler counts them, so without those of init containers that end. A template gets a pod's defaults. */
export function hostPortsOf({ spec }: Specified): HostPort[] {
  return [...(spec.initContainers ?? []).filter(isSidecar), ...spec.containers]
    .flatMap((container) => container.ports ?? [])
    .flatMap((port) => {
      const hostPort = port.hostPort || (spec.hostNetwork ? port.containerPort : 0);
      return hostPort ? { ...port, hostPort, protocol: port.protocol || 'TCP' } : [];
    });
}

/** To the scheduler, "::" is an address like any other. */
const isWildcard = ({ hostIP }: HostPort): boolean => !hostIP || hostIP === '0.0.0.0';

function conflict(a: HostPort, b: HostPort): boolean {
  const sharesAddress = isWildcard(a) || isWildcard(b) || a.hostIP === b.hostIP;
  return a.hostPort === b.hostPort && a.protocol === b.protocol && sharesAddress;
}

export function hasPortConflict(pod: Specified, others: readonly Specified[]): boolean {
  const wanted = hostPortsOf(pod);
  if (wanted.length === 0) return false;
  return others.flatMap(hostPortsOf).some((taken) => wanted.some((port) => conflict(port, taken)));
}
