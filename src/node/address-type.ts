import type { Pod } from '../kube/objects.ts';

export const ADDRESS_TYPES = ['InternalIP', 'ExternalIP'] as const;
export type AddressType = (typeof ADDRESS_TYPES)[number];

export const KINDNET = { namespace: 'kube-system', name: 'kindnet' };

/**
 * kindnet routes each Node's range through its InternalIP. It exits if that is not on its link, as a gateway's pod is
 * not, and takes the range for its own node's if it is that node's address. A Node without an InternalIP it leaves alone.
 */
export function addressTypeFor(pods: Iterable<Pod>): AddressType {
  for (const { metadata } of pods)
    if (metadata.namespace === KINDNET.namespace && metadata.labels?.app === KINDNET.name)
      return 'ExternalIP';
  return 'InternalIP';
}
