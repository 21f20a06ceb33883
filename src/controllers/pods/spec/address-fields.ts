import { addressAt, parseRange } from '../../../protocol/ip-range.ts';
import { HOST_IP_MARKS, POD_IP_MARKS } from '../../../protocol/vocabulary.ts';
import type { Sources } from './environment.ts';
import { hasOwnNetwork } from './images.ts';
import { podRanges } from './pod-addresses.ts';

type Known = Pick<Sources, 'pod' | 'node' | 'device' | 'fillsHostAddresses' | 'warn'>;

export const ADDRESS_FIELD = /^status\.(host|pod)IPs?$/;

/** Addresses that are sure to be the device's, as this pod sees it: its loopback, or its end of the bridge. */
function certainAddresses({ pod, device, node }: Known): string[] {
  if (!hasOwnNetwork(pod)) return ['127.0.0.1'];
  const ranges = device.spec.borrowed ? [] : podRanges(device, node);
  return ranges.flatMap((text) => parseRange(text) ?? []).map((range) => addressAt(range, 1n));
}

/** The value of an ADDRESS_FIELD inside the pod. Only the device knows the true one, so where it can, it fills in a mark. */
export function addressValue(path: string, known: Known): string {
  const which = path.endsWith('s') ? 'all' : 'first';
  if (hasOwnNetwork(known.pod) && path.startsWith('status.podIP')) return POD_IP_MARKS[which];
  if (known.fillsHostAddresses) return HOST_IP_MARKS[which];
  const value = certainAddresses(known)
    .slice(0, which === 'all' ? undefined : 1)
    .join();
  known.warn({
    reason: 'AddressUnknown',
    message: `${path} is "${value}" in this pod, as only a current Motelet agent tells a pod its device's address`,
  });
  return value;
}
