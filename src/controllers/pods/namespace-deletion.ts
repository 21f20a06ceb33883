import type { Cause } from '../../formats/cause.ts';
import type { KubeObject, Pod } from '../../kube/objects.ts';
import type { VirtualNode } from '../../node/virtual-node.ts';
import { INTERRUPTED } from '../../protocol/vocabulary.ts';

export const NAMESPACE_DELETED: Cause = {
  reason: INTERRUPTED,
  message:
    'its namespace was deleted while the device was away, so its outcome is unknown; it is stopped when the device returns',
};

/**
 * A namespace keeps all else until its pods have gone, also the EdgeDevice whose removal would end them.
 * A device that is only briefly away has the pod's grace period in which to return.
 */
export function msUntilWrittenOff(
  { metadata }: Pod,
  namespace: KubeObject | undefined,
  virtual: VirtualNode,
): number {
  if (!metadata.deletionTimestamp || !namespace?.metadata.deletionTimestamp || virtual.session)
    return Infinity;
  return virtual.isPresent ? Date.parse(metadata.deletionTimestamp) - Date.now() : 0;
}
