import { inOrder } from '../../views/columns.ts';
import type { DeviceRow, Lists, Scope, Update } from '../messages.ts';

/** The page's copy of what the feed has told. */
export class Fleet {
  /** Undefined until the first update. */
  scope: Scope | undefined;
  lists: Lists = { jobs: [], pools: [], offers: [] };
  readonly #devices = new Map<string, { row: DeviceRow; words: string }>();
  #order: string[] = [];

  get size(): number {
    return this.#devices.size;
  }

  apply({ scope, changed, gone, jobs, pools, offers }: Update): void {
    if (scope) {
      this.scope = scope;
      this.#devices.clear();
      this.#order = [];
    }
    const added = changed.map(({ key }) => key).filter((key) => !this.#devices.has(key));
    for (const row of changed) {
      const words = [this.nameOf(row.key), row.agent, row.problem, row.isCordoned ? 'cordoned' : ''];
      this.#devices.set(row.key, { row, words: words.join(' ').toLowerCase() });
    }
    for (const key of gone) this.#devices.delete(key);
    // Sorting what is nearly sorted takes one pass.
    if (added.length + gone.length > 0)
      this.#order = inOrder([...this.#order.filter((key) => this.#devices.has(key)), ...added]);
    const { lists } = this;
    this.lists = { jobs: jobs ?? lists.jobs, pools: pools ?? lists.pools, offers: offers ?? lists.offers };
  }

  /** In order, those that have every word of the search. */
  found(search: string): DeviceRow[] {
    const wanted = search.toLowerCase().split(/\s+/);
    const rows: DeviceRow[] = [];
    for (const key of this.#order) {
      const device = this.#devices.get(key);
      if (device && wanted.every((word) => device.words.includes(word))) rows.push(device.row);
    }
    return rows;
  }

  /** Without the namespace, where there is only one. */
  nameOf(key: string): string {
    return this.scope?.namespace ? key.slice(key.indexOf('/') + 1) : key;
  }
}
