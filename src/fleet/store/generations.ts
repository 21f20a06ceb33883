const MOST_TOMBSTONES = 10_000;

interface Slot<T> {
  key: string;
  /** Undefined for a tombstone. */
  value: T | undefined;
  generation: number;
  older?: Slot<T>;
  newer?: Slot<T>;
}

export interface Changes<T> {
  generation: number;
  /** The latest value of each key that has changed; undefined for one that is gone. */
  changes: [key: string, value: T | undefined][];
  /** The reader was too far behind. These are all the values, and it must forget any others. */
  isWhole: boolean;
}

/** A map that can tell what has changed since an earlier generation, at the cost of just those changes. */
export class Generations<T> {
  readonly #slots = new Map<string, Slot<T>>();
  /** The oldest first. */
  readonly #tombstones = new Set<Slot<T>>();
  readonly #mostTombstones: number;
  #newest: Slot<T> | undefined;
  #forgottenThrough = 0;

  constructor(mostTombstones = MOST_TOMBSTONES) {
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
    const slot: Slot<T> = { key, value, generation: this.generation + 1, older: this.#newest };
    if (this.#newest) this.#newest.newer = slot;
    this.#newest = slot;
    this.#slots.set(key, slot);
    if (earlier) this.#unlink(earlier);
    if (value === undefined) this.#bury(slot);
  }

  since(generation: number): Changes<T> {
    const isWhole = generation < this.#forgottenThrough;
    const changes: Changes<T>['changes'] = [];
    for (let slot = this.#newest; slot && (isWhole || slot.generation > generation); slot = slot.older)
      changes.push([slot.key, slot.value]);
    return { generation: this.generation, changes: changes.reverse(), isWhole };
  }

  #bury(slot: Slot<T>): void {
    if (this.#tombstones.add(slot).size <= this.#mostTombstones) return;
    // Half at a time: taking a Set's first member again and again is slow.
    for (const oldest of [...this.#tombstones].slice(0, this.#tombstones.size / 2)) {
      this.#forgottenThrough = oldest.generation;
      this.#slots.delete(oldest.key);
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
