import { createHash } from 'node:crypto';
import type { ExternalBroker } from '../broker/external/external-broker.ts';
import type { Replicas } from '../sharding/replicas.ts';
import type { VirtualNode } from '../node/virtual-node.ts';
import type { VirtualNodes } from '../registry/virtual-nodes.ts';

/** Rendezvous hashing: when a replica comes or goes, only its own share of the devices moves. */
function replicaFor(device: string, ids: string[]): string | undefined {
  const scoreOf = (id: string): string => createHash('sha256').update(`${id} ${device}`).digest('hex');
  return ids.length < 2
    ? ids[0]
    : ids
        .map((id) => `${scoreOf(id)}${id}`)
        .sort()[0]
        ?.slice(64);
}

/** Has the external broker listen for this replica's share of the devices. */
export function followShard(broker: ExternalBroker, virtualNodes: VirtualNodes, replicas: Replicas): void {
  let ids: string[] = [];

  function assign(virtual: VirtualNode): void {
    const isOurs = virtualNodes.get(virtual.key) === virtual && replicaFor(virtual.key, ids) === replicas.id;
    const standing =
      isOurs && !virtualNodes.logins.recordOf(virtual.device).isBarred && virtualNodes.standing(virtual);
    broker.want(virtual.key, typeof standing === 'string' ? standing : undefined);
  }

  virtualNodes.onChange(({ virtual, what }) => (what === 'spec' || what === 'removed') && assign(virtual));
  replicas.onChange(() => {
    const able = replicas.members.filter(({ reachesBroker, isLeaving }) => reachesBroker && !isLeaving);
    if (able.map(({ id }) => id).join() === ids.join()) return;
    ids = able.map(({ id }) => id);
    for (const virtual of virtualNodes.values()) assign(virtual);
  });
}
