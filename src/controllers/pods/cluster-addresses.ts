import { isDeviceNode } from '../../kube/device-nodes.ts';
import { isSame } from '../../kube/difference.ts';
import { Indexer } from '../../kube/indexer.ts';
import type { Node, Pod } from '../../kube/objects.ts';
import { isOver } from '../../kube/pod-facts.ts';
import { rangesOf } from '../../kube/shared-range.ts';
import type { Cluster } from '../cluster.ts';
import { overlapping, parseRange, type IpRange } from '../../protocol/ip-range.ts';
import { storedAddresses } from './spec/pod-addresses.ts';

/** A real node's ranges and addresses. */
function takenBy(node: Node | undefined): string[] {
  if (!node || isDeviceNode(node)) return [];
  return [...rangesOf(node), ...(node.status?.addresses ?? []).map(({ address }) => address)];
}

const addressesInUse = (pod: Pod | undefined): string[] => (pod && !isOver(pod) ? storedAddresses(pod) : []);

/** The addresses that belong to the rest of the cluster: to its real nodes, their ranges and their pods. */
export class ClusterAddresses {
  readonly #nodes: Cluster['nodes'];
  readonly #takenByNode = new Map<string, IpRange[]>();
  readonly #podsByAddress = new Indexer<Pod>();

  /** `wake` is given each pod whose address the cluster may have just taken. */
  constructor({ nodes, pods }: Pick<Cluster, 'nodes' | 'pods'>, wake: (pod: Pod) => void) {
    this.#nodes = nodes;
    nodes.onChange((current, previous) => {
      const taken = takenBy(current);
      if (isSame(taken, takenBy(previous))) return;
      const { name } = ((current ?? previous) as Node).metadata;
      const ranges = taken.flatMap((text) => parseRange(text) ?? []);
      if (ranges.length > 0) this.#takenByNode.set(name, ranges);
      else this.#takenByNode.delete(name);
      for (const address of this.#podsByAddress.keys())
        for (const pod of this.#podsByAddress.get(address))
          if (this.#isOnDevice(pod) && isWithin(ranges, address)) wake(pod);
    });
    pods.onChange((current, previous) => {
      const before = addressesInUse(previous);
      for (const address of before) this.#podsByAddress.delete(address, previous as Pod);
      for (const address of addressesInUse(current)) {
        const pod = current as Pod;
        if (!before.includes(address) && !this.#isOnDevice(pod))
          this.#podsByAddress.get(address).forEach(wake);
        this.#podsByAddress.add(address, pod);
      }
    });
  }

  has(address: string): boolean {
    const hasRealPod = [...this.#podsByAddress.get(address)].some((pod) => !this.#isOnDevice(pod));
    return hasRealPod || isWithin([...this.#takenByNode.values()].flat(), address);
  }

  #isOnDevice({ spec }: Pod): boolean {
    const node = this.#nodes.get(spec.nodeName);
    // Without a Node, it is a device's that is being made anew, or about to be removed.
    return !node || isDeviceNode(node);
  }
}

function isWithin(ranges: IpRange[], address: string): boolean {
  const parsed = parseRange(address);
  return ranges.some((range) => overlapping(range, parsed));
}
