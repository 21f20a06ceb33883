import type { Node } from '../../kube/objects.ts';
import { CORDON_ANNOTATION } from '../../resources/names.ts';
import type { ParkedNode } from '../../resources/pool-member.ts';

const SCALING_DOWN = 'ToBeDeletedByClusterAutoscaler';
const AUTOSCALER_TAINTS = [SCALING_DOWN, 'DeletionCandidateOfClusterAutoscaler'];

/** What a device's next Node inherits. The autoscaler's marks and our own cordon were about this one only. */
export function parkedNodeOf({ metadata, spec: { taints = [], unschedulable } }: Node): ParkedNode {
  const { [CORDON_ANNOTATION]: cordon, ...annotations } = metadata.annotations ?? {};
  // The autoscaler cordons a Node as it taints it.
  const isAutomatic = cordon === 'true' || taints.some(({ key }) => key === SCALING_DOWN);
  return {
    labels: metadata.labels,
    annotations,
    taints: taints
      .filter(({ key }) => !AUTOSCALER_TAINTS.includes(key))
      .map(({ key, value, effect }) => ({ key, value, effect })),
    unschedulable: isAutomatic ? undefined : unschedulable,
  };
}
