import type { FleetEntry } from './entry.ts';
import type { FleetStore } from './fleet-store.ts';

/** The store's entries, or those that a filter selects, as of the last refresh. */
export class Snapshot {
  readonly #entries = new Map<string, FleetEntry>();
  readonly #store: FleetStore;
  readonly #selects: (entry: FleetEntry) => boolean;
  #generation = 0;

  constructor(store: FleetStore, selects: (entry: FleetEntry) => boolean = () => true) {
    this.#store = store;
    this.#selects = selects;
  }

  get entries(): ReadonlyMap<string, FleetEntry> {
    return this.#entries;
  }

  /** Catches up at the cost of what has changed, and returns the keys that came, changed or went. */
  refresh(): string[] {
    const { generation, changes, isWhole } = this.#store.changesSince(this.#generation);
    const touched = new Set(isWhole ? this.#entries.keys() : []);
    if (isWhole) this.#entries.clear();
    for (const [key, entry] of changes) {
      const isSelected = entry !== undefined && this.#selects(entry);
      if (isSelected) this.#entries.set(key, entry);
      if (isSelected || this.#entries.delete(key)) touched.add(key);
    }
    this.#generation = generation;
    return [...touched];
  }
}
