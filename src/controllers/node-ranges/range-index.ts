import { isDeviceNode } from '../../kube/device-nodes.ts';
import { Indexer } from '../../kube/indexer.ts';
import type { Node } from '../../kube/objects.ts';
import { rangesOf } from '../../kube/shared-range.ts';
import type { Informer } from '../../kube/informer.ts';
import { overlap } from '../../protocol/ip-range.ts';

/** The controller manager puts this on every new Node, at about the time that it would give it a range. */
const TTL_ANNOTATION = 'node.alpha.kubernetes.io/ttl';
/** How long a Node is expected to get a range: where real nodes have one, with no sign either way, and after that annotation. */
const EXPECTED_MS = { likely: 15_000, unknown: 3000, annotated: 500 };

/** A device's Node that has no range. The times are by performance.now(). */
interface Wait {
  since: number;
  annotatedAt?: number;
}

const keyOf = (node: Node | undefined): string | undefined => node && rangesOf(node).join();

/** Which of the cluster's Nodes have which ranges. */
export class RangeIndex {
  /** Devices' Nodes that have a range, oldest first. The caller removes those that it has ruled out. */
  readonly candidates = new Set<string>();
  readonly #devicesByRanges = new Indexer<string>();
  readonly #realRanges = new Map<string, string[]>();
  readonly #realWithout = new Set<string>();
  readonly #waits = new Map<string, Wait>();

  /** `onChange` is called when a Node comes, goes or gets a range. */
  constructor(nodes: Informer<Node>, onChange: () => void) {
    let isListed = false;
    nodes.onChange((current, previous) => {
      const isNews = keyOf(current) !== keyOf(previous);
      if (isNews && previous) this.#remove(previous);
      if (isNews && current) this.#add(current, isListed ? performance.now() : -Infinity);
      const wait = current?.metadata.annotations?.[TTL_ANNOTATION] && this.#waits.get(current.metadata.name);
      if (wait) wait.annotatedAt ??= performance.now();
      if (isNews && isListed) onChange();
    });
    isListed = true;
  }

  get anyDeviceHasRange(): boolean {
    return !this.#devicesByRanges.keys().next().done;
  }

  get devicesWithout(): string[] {
    return [...this.#waits.keys()];
  }

  isOnDevice(ranges: string[]): boolean {
    return this.#devicesByRanges.get(ranges.join()).size > 0;
  }

  isOnRealNode(ranges: string[]): boolean {
    const taken = [...this.#realRanges.values()].flat();
    return ranges.some((range) => taken.some((other) => overlap(range, other)));
  }

  /** The ranges that most devices' Nodes have, if more than one does. */
  mostShared(): string[] | undefined {
    const count = (key: string): number => this.#devicesByRanges.get(key).size;
    const shared = [...this.#devicesByRanges.keys()].filter((key) => count(key) > 1);
    return shared.sort((a, b) => count(b) - count(a))[0]?.split(',');
  }

  /** While no device's Node has a range: whether the cluster gives them none, one is about to get its, or none has been tried. */
  outlook(): 'none' | 'pending' | 'untried' {
    const realNodesHave = this.#realRanges.size > 0;
    if (!realNodesHave && this.#realWithout.size > 0) return 'none';
    const [oldest] = this.#waits.values();
    if (!oldest) return 'untried';
    const { since, annotatedAt = Infinity } = oldest;
    const dueAt = realNodesHave
      ? since + EXPECTED_MS.likely
      : Math.min(since + EXPECTED_MS.unknown, annotatedAt + EXPECTED_MS.annotated);
    return performance.now() < dueAt ? 'pending' : 'none';
  }

  #add(node: Node, since: number): void {
    const { name } = node.metadata;
    const ranges = rangesOf(node);
    if (!isDeviceNode(node)) {
      if (ranges.length > 0) this.#realRanges.set(name, ranges);
      else this.#realWithout.add(name);
    } else if (ranges.length > 0) {
      this.#devicesByRanges.add(ranges.join(), name);
      this.candidates.add(name);
    } else this.#waits.set(name, { since });
  }

  #remove(node: Node): void {
    const { name } = node.metadata;
    this.#devicesByRanges.delete(rangesOf(node).join(), name);
    for (const each of [this.candidates, this.#realRanges, this.#realWithout, this.#waits]) each.delete(name);
  }
}
