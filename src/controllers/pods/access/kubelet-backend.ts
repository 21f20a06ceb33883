import type { KubeletBackend } from '../../../kubelet/backend.ts';
import type { ReplicaClient } from '../../../kubelet/replica-client.ts';
import type { Cluster } from '../../cluster.ts';
import type { VirtualNode } from '../../../node/virtual-node.ts';
import type { VirtualNodes } from '../../../registry/virtual-nodes.ts';
import type { Reading } from '../../../protocol/readings.ts';
import type { LogKeeper } from '../basic/log-keeper.ts';
import { isHostPodOf } from '../host/host-pod.ts';
import type { PodController } from '../pod-controller.ts';
import type { PodIndex } from '../../../kube/pod-index.ts';
import { nodeHandle } from './node-handle.ts';
import type { Operator } from './peripheral-operation.ts';
import { hostPodHandle, podHandle } from './pod-handle.ts';
import { PodLifetimes } from './pod-lifetimes.ts';
import { killOrphans } from '../streams/commands.ts';

export interface BackendParts {
  cluster: Cluster;
  virtualNodes: VirtualNodes;
  index: PodIndex;
  keeper: LogKeeper;
  replicaClient: ReplicaClient;
  dialects: { answer(verb: string, body: Buffer): Buffer | undefined };
  pods: PodController;
  peripherals: Operator & { readingsOf(virtual: VirtualNode): Reading[] };
}

/** What the kubelet server serves: our Nodes, and the pods on them. */
export function kubeletBackend({
  cluster,
  virtualNodes,
  index,
  keeper,
  replicaClient,
  dialects,
  pods,
  peripherals,
}: BackendParts): KubeletBackend {
  virtualNodes.onChange(({ virtual, what }) => {
    if (virtual.session ?? what === 'removed') killOrphans(virtual.key, virtual.session);
  });
  const lifetimes = new PodLifetimes(cluster.pods);
  return {
    pod(namespace, name) {
      const pod = cluster.pods.get(`${namespace}/${name}`);
      const virtual = pod && virtualNodes.behind(pod.spec.nodeName);
      if (!virtual) return undefined;
      return isHostPodOf(virtual, pod)
        ? hostPodHandle(pod, virtual, cluster, peripherals)
        : podHandle(pod, virtual, { cluster, keeper, lifetimes, run: pods.runOf(pod) });
    },
    isReplica: (secret) => replicaClient.isReplica(secret),
    answerReplica: async (verb, body) => dialects.answer(verb, body) ?? keeper.answer(verb, body),
    node(name) {
      const virtual = virtualNodes.behind(name);
      return virtual && nodeHandle(virtual, index, () => peripherals.readingsOf(virtual));
    },
  };
}
