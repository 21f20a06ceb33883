import type { FleetEntry } from './entry.ts';
import type { FleetStore } from './fleet-store.ts';

/** The store's entries, or those that a filter selects, as of the last refresh. */
export class Snapshot {
  /** By the store's index for a key: a look-up in a large Map would cost several cache misses more. */
  readonly #entries: (FleetEntry | undefined)[] = [];
  readonly #indexes = new Map<string, number>();
  readonly #store: FleetStore;
  readonly #selects: (entry: FleetEntry) => boolean;
  #generation = 0;

  constructor(store: FleetStore, selects: (entry: FleetEntry) => boolean = () => true) {
    this.#store = store;
    this.#selects = selects;
  }

  get size(): number {
    return this.#indexes.size;
  }

  get(key: string): FleetEntry | undefined {
    return this.#entries[this.#indexes.get(key) ?? -1];
  }

  values(): FleetEntry[] {
    return Array.from(this.#indexes.values(), (index) => this.#entries[index] as FleetEntry);
  }

  /** Catches up at the cost of what has changed, and returns the keys that came, changed or went. */
  refresh(): string[] {
    const { generation, changes, isWhole } = this.#store.changesSince(this.#generation);
    const touched = isWhole ? [...this.#indexes.keys()] : [];
    if (isWhole) this.#indexes.clear();
    if (isWhole) this.#entries.length = 0;
    for (const { key, value, index } of changes) {
      const entry = value && this.#selects(value) ? value : undefined;
      const wasPresent = this.#entries[index] !== undefined;
      if (!entry && !wasPresent) continue;
      if (!entry) this.#indexes.delete(key);
      else if (!wasPresent) this.#indexes.set(key, index);
      this.#entries[index] = entry;
      touched.push(key);
    }
    this.#generation = generation;
    return touched;
  }
}
