const MAX_TOMBSTONES = 10_000;

export interface Change<T> {
  readonly key: string;
  /** Undefined for one that is gone. */
  readonly value: T | undefined;
  /** A small number that no other key has, so that a reader can keep values in an array. */
  readonly index: number;
}

interface Slot<T> extends Change<T> {
  generation: number;
  older?: Slot<T>;
  newer?: Slot<T>;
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
  readonly #slots = new Map<string, Slot<T>>();
  /** The oldest first. */
  readonly #tombstones = new Set<Slot<T>>();
  /** A reader that has missed the tombstone of one of these starts afresh, so they can be used again. */
  readonly #freeIndexes: number[] = [];
  readonly #mostTombstones: number;
  #newest: Slot<T> | undefined;
  #forgottenThrough = 0;

  constructor(mostTombstones = MAX_TOMBSTONES) {
    this.#mostTombstones = mostTombstones;
  }

  get generation(): number {
    return this.#newest?.generation ?? 0;
  }

  get(key: string): T | undefined {
    return this.#slots.get(key)?.value;
  }

  set(key: string, value: T | undefined): void {
    const earlier = this.#slots.get(key);
    if (earlier?.value === value) return;
    const index = earlier?.index ?? this.#freeIndexes.pop() ?? this.#slots.size;
    const slot: Slot<T> = {
      key,
      value,
      index,
      generation: this.generation + 1,
      older: this.#newest,
      newer: undefined,
    };
    if (this.#newest) this.#newest.newer = slot;
    this.#newest = slot;
    this.#slots.set(key, slot);
    if (earlier) this.#unlink(earlier);
    if (value === undefined) this.#bury(slot);
  }

  since(generation: number): Changes<T> {
    const isWhole = generation < this.#forgottenThrough;
    const changes: Change<T>[] = [];
    for (let slot = this.#newest; slot && (isWhole || slot.generation > generation); slot = slot.older)
      changes.push({ key: slot.key, value: slot.value, index: slot.index });
    return { generation: this.generation, changes: changes.reverse(), isWhole };
  }

  #bury(slot: Slot<T>): void {
    if (this.#tombstones.add(slot).size <= this.#mostTombstones) return;
    // Half at a time: taking a Set's first member again and again is slow.
    for (const oldest of [...this.#tombstones].slice(0, this.#tombstones.size / 2)) {
      this.#forgottenThrough = oldest.generation;
      this.#slots.delete(oldest.key);
      this.#freeIndexes.push(oldest.index);
      this.#unlink(oldest);
    }
  }

  /** Never the newest. */
  #unlink(slot: Slot<T>): void {
    this.#tombstones.delete(slot);
    if (slot.older) slot.older.newer = slot.newer;
    if (slot.newer) slot.newer.older = slot.older;
  }
}
