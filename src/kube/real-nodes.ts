import { isDeviceNode } from './device-nodes.ts';
import { Indexer } from './indexer.ts';
import { LEGACY_REGION_LABEL, LEGACY_ZONE_LABEL, REGION_LABEL, ZONE_LABEL } from './node-marks.ts';
import type { Node } from './objects.ts';
import type { Informer } from './informer.ts';

/** Until its cloud has taken this off, a new Node has no zone yet. */
const UNINITIALIZED_TAINT = 'node.cloudprovider.kubernetes.io/uninitialized';
const GCE = 'gce://';
const ANY = 'any';

/** The node lifecycle controller has one eviction queue for each of these. Empty for a Node with no topology. */
export function zoneKeyOf(labels: Record<string, string>): string {
  const region = labels[LEGACY_REGION_LABEL] ?? labels[REGION_LABEL] ?? '';
  const zone = labels[LEGACY_ZONE_LABEL] ?? labels[ZONE_LABEL] ?? '';
  return region || zone ? `${region}:${zone}` : '';
}

export function isOnGce({ spec }: Node): boolean {
  return spec.providerID?.startsWith(GCE) ?? false;
}

/** What `RealNodes` reads of a Node's spec. */
export function cloudFieldsOf(node: Node): Node['spec'] {
  return {
    providerID: isOnGce(node) ? GCE : undefined,
    taints: node.spec.taints?.filter(({ key }) => key === UNINITIALIZED_TAINT),
  };
}

function traitsOf(node: Node | undefined): string[] {
  if (!node || isDeviceNode(node) || cloudFieldsOf(node).taints?.length) return [];
  return [ANY, `zone ${zoneKeyOf(node.metadata.labels ?? {})}`, ...(isOnGce(node) ? [GCE] : [])];
}

/** What devices' Nodes must know of the cluster's own, to keep out of their way. */
export class RealNodes {
  readonly #byTrait = new Indexer<string>();

  /** Calls `changed` when an answer may have changed, which most changes of a real Node do not cause. */
  constructor(nodes: Pick<Informer<Node>, 'onChange'>, changed: () => void = () => {}) {
    nodes.onChange((current, previous) => {
      const gained = traitsOf(current);
      const lost = traitsOf(previous).filter((trait) => !gained.includes(trait));
      const name = (current ?? previous)?.metadata.name ?? '';
      const isFirst = gained.some((trait) => !this.#has(trait));
      for (const trait of gained) this.#byTrait.add(trait, name);
      for (const trait of lost) this.#byTrait.delete(trait, name);
      if (isFirst || lost.some((trait) => !this.#has(trait))) changed();
    });
  }

  get isEmpty(): boolean {
    return !this.#has(ANY);
  }

  get areOnGce(): boolean {
    return this.#has(GCE);
  }

  hasZoneKey(key: string): boolean {
    return this.#has(`zone ${key}`);
  }

  #has(trait: string): boolean {
    return this.#byTrait.get(trait).size > 0;
  }
}
