import type { Node } from '../kube/objects.ts';
import { addressAt, formatRange, isOrdinary, overlap, parseRange } from '../protocol/ip-range.ts';
import type { EdgeDevice } from '../resources/edge-device.ts';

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
