import { conditionOf } from '../../../kube/conditions.ts';
import { LIMITS_ENFORCED, unenforcedLimitsOf } from '../../../kube/field-conditions.ts';
import type { Pod } from '../../../kube/objects.ts';
import { isOver, wasDelivered } from '../../../kube/pod-facts.ts';
import type { Cluster } from '../../cluster.ts';
import type { VirtualNode } from '../../../node/virtual-node.ts';
import type { VirtualNodes } from '../../../registry/virtual-nodes.ts';
import type { PodIndex } from '../../../kube/pod-index.ts';
import { describeLimits } from './field-remarks.ts';
import { findingsOf, type Finding } from './findings.ts';
import { engineVerdict } from './limit-fields.ts';
import { targetOf } from './target.ts';
import { LIMITED_RESOURCES } from '../../../session/node-info.ts';

export interface DeviceLimitsOptions {
  cluster: Cluster;
  virtualNodes: VirtualNodes;
  index: PodIndex;
}

const lacksLimits = (pod: Pod | undefined): boolean =>
  pod !== undefined && !isOver(pod) && unenforcedLimitsOf(pod) !== undefined;

function engineFindings({ status }: VirtualNode): Finding[] {
  return LIMITED_RESOURCES.flatMap((resource) => {
    const verdict = engineVerdict(status.engine, resource);
    return verdict ? { ...verdict, name: `resources.limits.${resource}` } : [];
  });
}

/** Keeps on each EdgeDevice the limits that its engine cannot enforce, and those that its pods go without. */
export function followDeviceLimits({ cluster, virtualNodes, index }: DeviceLimitsOptions): void {
  function update(virtual: VirtualNode | undefined): void {
    // Until the device has reported to this gateway, what the cluster shows stands.
    if (!virtual || virtual.status.agent === undefined) return;
    const ofPods = index
      .on(virtual.nodeName)
      .filter(lacksLimits)
      .flatMap((pod) =>
        findingsOf(pod, targetOf(pod, wasDelivered(pod) ? 'full' : 'basic', virtual, cluster)),
      );
    const message = describeLimits([...engineFindings(virtual), ...ofPods]);
    const type = LIMITS_ENFORCED;
    if (message)
      virtual.dispatch({
        type: 'condition',
        condition: { type, status: 'False', reason: 'LimitNotEnforced', message },
      });
    // It appears only once there has been a problem, which saves most devices a write.
    else if (virtual.conditions.has(type) || conditionOf(virtual.device.status?.conditions, type))
      virtual.dispatch({
        type: 'condition',
        condition: {
          type,
          status: 'True',
          reason: 'Enforced',
          message: 'no limit is known to go unenforced',
        },
      });
  }

  virtualNodes.onChange(({ virtual, what }) => what !== 'removed' && update(virtual));
  cluster.pods.onChange((current, previous) => {
    if (lacksLimits(current) !== lacksLimits(previous))
      update(virtualNodes.behind(((current ?? previous) as Pod).spec.nodeName));
  });
}
