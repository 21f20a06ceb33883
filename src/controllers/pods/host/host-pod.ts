import { conditionOf } from '../../../kube/conditions.ts';
import type { Node, Pod } from '../../../kube/objects.ts';
import { isMirror, MIRROR_ANNOTATION } from '../../../kube/pod-facts.ts';
import type { VirtualNode } from '../../../node/virtual-node.ts';
import { HOST_IMAGE, MANAGED_BY_LABEL } from '../../../resources/names.ts';

export const HOST_CONTAINER = 'host';
/** No pod outranks it, so the scheduler never preempts the host pod for its slot. */
export const HOST_PRIORITY_CLASS = 'system-node-critical';
const NOTHING = { cpu: '0', memory: '0' };

export function isHostPodOf(virtual: VirtualNode, pod: Pod): boolean {
  const { namespace, name } = pod.metadata;
  return isMirror(pod) && `${namespace}/${name}` === virtual.key && pod.spec.nodeName === virtual.nodeName;
}

/** The pod that stands for the device itself. Nothing runs for it; it is what kubectl exec names. */
export function hostPodFor(
  { device }: VirtualNode,
  { metadata: { name, uid } }: Node,
  priorityClassName?: string,
): object {
  return {
    metadata: {
      name: device.metadata.name,
      labels: { [MANAGED_BY_LABEL]: 'motelet' },
      annotations: { [MIRROR_ANNOTATION]: 'motelet' },
      ownerReferences: [{ apiVersion: 'v1', kind: 'Node', name, uid, controller: true }],
    },
    spec: {
      nodeName: name,
      priorityClassName,
      tolerations: [{ operator: 'Exists' }],
      terminationGracePeriodSeconds: 0,
      automountServiceAccountToken: false,
      enableServiceLinks: false,
      // Only so that a namespace under restricted Pod Security admits it.
      securityContext: { runAsNonRoot: true, seccompProfile: { type: 'RuntimeDefault' } },
      containers: [
        {
          name: HOST_CONTAINER,
          image: HOST_IMAGE,
          stdin: true,
          tty: true,
          // Stated, so that a LimitRange adds no default and a quota asks for none.
          resources: { requests: NOTHING, limits: NOTHING },
          securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } },
        },
      ],
    },
  };
}

export function wasPreempted({ status }: Pod): boolean {
  return conditionOf(status.conditions, 'DisruptionTarget')?.reason === 'PreemptionByScheduler';
}

/** Whether the scheduler may have made room for the pod by preempting a host pod that had no priority. */
export function mayHaveDisplaced(pod: Pod, hostPod: Pod | undefined): boolean {
  const bornAt = ({ metadata }: Pod): string => metadata.creationTimestamp ?? '';
  return Boolean(pod.spec.priorityClassName) && (!hostPod || bornAt(hostPod) >= bornAt(pod));
}
