import { conditionOf } from '../kube/conditions.ts';
import type { Node } from '../kube/objects.ts';
import type { Replica } from '../sharding/find-replicas.ts';

export function isReady({ status }: Node): boolean {
  return conditionOf(status?.conditions, 'Ready')?.status === 'True';
}

/** The Nodes that name the replica as their kubelet. */
export function nodesOf({ host, port }: Replica, nodes: Node[]): Node[] {
  return nodes.filter(
    ({ status }) =>
      status?.daemonEndpoints?.kubeletEndpoint?.Port === port &&
      status.addresses?.some(({ address }) => address === host),
  );
}
