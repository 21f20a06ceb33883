import { GROUP } from '../resources/names.ts';
import type { KubeClient } from './client.ts';
import { ApiError } from './errors.ts';
import type { KubeObject, Node } from './objects.ts';
import { pathOf } from './paths.ts';

/**
 * The RuntimeClass that records the one range, of each family, that devices' Nodes share. It is the parameter of the
 * admission policy in deploy/rbac.yaml, and of a kind that is cluster-wide and that the API server caches anyway.
 */
export const SHARED_RANGE_RECORD = 'motelet.node-range';
export const SHARED_RANGE_ANNOTATION = `${GROUP}/pod-cidrs`;
/** Part of that policy's message. */
const REFUSAL = "is reserved for Motelet's devices";

export const rangesOf = (node: Node | undefined): string[] => node?.spec.podCIDRs ?? [];

export function recordedRanges(record: KubeObject | undefined): string[] {
  return record?.metadata.annotations?.[SHARED_RANGE_ANNOTATION]?.split(',') ?? [];
}

/** Whether the API server would refuse these ranges to a real node now. It stores nothing. */
export async function isReserved(client: KubeClient, podCIDRs: string[]): Promise<boolean> {
  const node = { metadata: { generateName: 'motelet-dry-run-' }, spec: { podCIDRs } };
  try {
    await client.create(`${pathOf('nodes')}?dryRun=All`, node);
    return false;
  } catch (error) {
    if (error instanceof ApiError && error.message.includes(REFUSAL)) return true;
    throw error;
  }
}

/** The programs in which a controller manager runs, as the API server names them in managedFields. */
const ALLOCATOR = /controller-manager|^(k3s|kubelite|hyperkube)/;

/** Whether the Node has its range from a controller manager. It must have been read with its managedFields. */
export function wasAllocated({ metadata: { managedFields = [] } }: Node): boolean {
  return managedFields.some(
    ({ manager = '', fieldsV1 }) =>
      ALLOCATOR.test(manager) && JSON.stringify(fieldsV1).includes('"f:podCIDR"'),
  );
}
