const MAX_TOMBSTONES = 10_000;

export interface Change<T> {
  readonly key: string;
  /** Undefined for one that is gone. */
  readonly value: T | undefined;
  /** A small number that no other key has, so that a reader can keep values in an array. */
  readonly index: number;
}

interface ListNode<T> extends Change<T> {
  generation: number;
  older?: ListNode<T>;
  newer?: ListNode<T>;
}

export interface Changes<T> {
  generation: number;
  /** The latest of each key, the oldest first. */
  changes: Change<T>[];
  /** The reader was too far behind. These are all the values, and it must forget any others. */
  isWhole: boolean;
}

/** A map that can tell what has changed since an earlier generation, at the cost of just those changes. */
export class Generations<T> {
  readonly #nodes = new Map<string, ListNode<T>>();
  /** The oldest first. */
  readonly #tombstones = new Set<ListNode<T>>();
  /** A reader that has missed the tombstone of one of these starts afresh, so they can be used again. */
  readonly #freeIndexes: number[] = [];
  readonly #maxTombstones: number;
  #newest: ListNode<T> | undefined;
  #forgottenThrough = 0;

  constructor(maxTombstones = MAX_TOMBSTONES) {
    this.#maxTombstones = maxTombstones;
  }

  get generation(): number {
    return this.#newest?.generation ?? 0;
  }

  get(key: string): T | undefined {
    return this.#nodes.get(key)?.value;
  }

  set(key: string, value: T | undefined): void {
    const earlier = this.#nodes.get(key);
    if (earlier?.value === value) return;
    const index = earlier?.index ?? this.#freeIndexes.pop() ?? this.#nodes.size;
    const node: ListNode<T> = {
      key,
      value,
      index,
      generation: this.generation + 1,
      older: this.#newest,
      newer: undefined,
    };
    if (this.#newest) this.#newest.newer = node;
    this.#newest = node;
    this.#nodes.set(key, node);
    if (earlier) this.#unlink(earlier);
    if (value === undefined) this.#bury(node);
  }

  since(generation: number): Changes<T> {
    const isWhole = generation < this.#forgottenThrough;
    const changes: Change<T>[] = [];
    for (let node = this.#newest; node && (isWhole || node.generation > generation); node = node.older)
      changes.push({ key: node.key, value: node.value, index: node.index });
    return { generation: this.generation, changes: changes.reverse(), isWhole };
  }

  #bury(node: ListNode<T>): void {
    if (this.#tombstones.add(node).size <= this.#maxTombstones) return;
    // Half at a time: taking a Set's first member again and again is slow.
    for (const oldest of [...this.#tombstones].slice(0, this.#tombstones.size / 2)) {
      this.#forgottenThrough = oldest.generation;
      this.#nodes.delete(oldest.key);
      this.#freeIndexes.push(oldest.index);
      this.#unlink(oldest);
    }
  }

  /** Never the newest. */
  #unlink(node: ListNode<T>): void {
    this.#tombstones.delete(node);
    if (node.older) node.older.newer = node.newer;
    if (node.newer) node.newer.older = node.older;
  }
}
