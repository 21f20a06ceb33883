import type { Node, Pod, PodStatus } from '../../../kube/objects.ts';
import { isOver } from '../../../kube/pod-facts.ts';
import { rangesOf } from '../../../kube/shared-range.ts';
import { addressAt, formatRange, isOrdinary, overlap, parseRange } from '../../../protocol/ip-range.ts';
import type { EdgeDevice } from '../../../resources/edge-device.ts';
import { hasOwnNetwork } from './images.ts';

/** Of each family, IPv4 first: the EdgeDevice's range, or else the one that the cluster gave its Node. */
export function podRanges({ spec: { pod } }: EdgeDevice, node: Node | undefined): string[] {
  const ranges = [pod.ipv4CIDR ?? '', pod.ipv6CIDR ?? '', ...(node?.spec.podCIDRs ?? [])]
    .filter(isOrdinary)
    .flatMap((text) => parseRange(text) ?? []);
  return [4, 6].flatMap((wanted) => ranges.find(({ family }) => family === wanted) ?? []).map(formatRange);
}

/** A pod's address becomes an endpoint of Services, so a device is believed only within its ranges. */
export function believedAddresses(reported: string[], ranges: string[]): string[] {
  return ranges.flatMap((range) => {
    const address = parseRange(reported.find((each) => !each.includes('/') && overlap(range, each)) ?? '');
    return address ? addressAt(address) : [];
  });
}

export function storedAddresses({ status }: Pod): string[] {
  return status.podIPs?.map(({ ip }) => ip) ?? [];
}

export interface AddressFacts {
  device: EdgeDevice;
  node: Node | undefined;
  /** The ranges that devices' Nodes share. */
  sharedRanges: string[];
  isTheClusters: (address: string) => boolean;
  /** Whether the gateway sees only some namespaces, so that `isTheClusters` misses the pods of the others. */
  isConfined?: boolean;
}

/**
 * The addresses that the pod's status may show: those that can mean nothing else in the cluster. A device's own
 * address is none of them, as it is the site's and may be anything's here.
 */
export function shownAddresses(pod: Pod, reported: string[] | undefined, facts: AddressFacts): string[] {
  const { device, node, sharedRanges, isTheClusters, isConfined } = facts;
  if (!hasOwnNetwork(pod)) return [];
  const stored = storedAddresses(pod);
  // It is no endpoint any more, and its status is history.
  if (isOver(pod)) return stored;
  const isGateways = (address: string): boolean =>
    node?.status?.addresses?.some((each) => each.address === address) ?? false;
  // A network plugin such as Calico gives real pods addresses from any Node's range.
  const othersRanges = isConfined ? [...sharedRanges, ...rangesOf(node)] : sharedRanges;
  // A pod that had its address before the range came to be shared is the only one that shows it.
  const isOthersToo = (address: string): boolean =>
    !stored.includes(address) && othersRanges.some((range) => overlap(range, address));
  return believedAddresses(reported?.length ? reported : stored, podRanges(device, node)).filter(
    (address) => !isGateways(address) && !isOthersToo(address) && !isTheClusters(address),
  );
}

/** It never has a hostIP: the Node's address is the gateway's. */
export function addressStatus(
  addresses: string[],
): Pick<PodStatus, 'podIP' | 'podIPs' | 'hostIP' | 'hostIPs'> {
  return {
    podIP: addresses[0],
    podIPs: addresses.length > 0 ? addresses.map((ip) => ({ ip })) : undefined,
    hostIP: undefined,
    hostIPs: undefined,
  };
}
