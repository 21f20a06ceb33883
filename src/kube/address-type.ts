import type { NodeStatus, Pod } from './objects.ts';

export const ADDRESS_TYPES = ['InternalIP', 'ExternalIP'] as const;
export type AddressType = (typeof ADDRESS_TYPES)[number];

type Address = NonNullable<NodeStatus['addresses']>[number];

/** Of a device's Node: the first InternalIP, or else the first ExternalIP. The rest are other controllers'. */
export function gatewayAddressOf({ addresses = [] }: NodeStatus): Address | undefined {
  return ADDRESS_TYPES.flatMap((wanted) => addresses.filter(({ type }) => type === wanted))[0];
}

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
