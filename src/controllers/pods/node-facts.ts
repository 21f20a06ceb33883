import type { Node } from '../../kube/objects.ts';
import { wantedMetadata } from '../nodes/node-metadata.ts';
import { allocatableOf } from '../nodes/node-status.ts';
import type { VirtualNode } from '../../node/virtual-node.ts';
import type { NodeFacts } from './admission.ts';

export function nodeFacts(virtual: VirtualNode, node: Node | undefined): NodeFacts {
  const { labels, taints } = wantedMetadata(virtual, node);
  return {
    name: virtual.nodeName,
    labels,
    // The control plane's own taints lag behind a device that has just returned.
    taints: taints.filter(({ key }) => !key.startsWith('node.kubernetes.io/')),
    allocatable: {
      ...node?.status?.allocatable,
      ...allocatableOf(virtual),
      pods: String(virtual.device.spec.pod.allocatable),
    },
  };
}
