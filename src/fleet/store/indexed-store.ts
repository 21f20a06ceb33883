import { Indexer } from '../../kube/indexer.ts';

/** Objects by their own key, each under one index key. */
export class IndexedStore<T> {
  readonly #objects = new Map<string, [indexKey: string, object: T]>();
  readonly #keys = new Indexer<string>();

  indexOf(key: string): string | undefined {
    return this.#objects.get(key)?.[0];
  }

  /** In the order of their keys, whatever the order of their arrival. */
  on(indexKey: string): T[] {
    return [...this.#keys.get(indexKey)].sort().map((key) => this.#objects.get(key)?.[1] as T);
  }

  /** Adds, moves or removes an object, and returns the index keys that have changed. */
  put(key: string, placed: [indexKey: string, object: T] | undefined): string[] {
    const before = this.indexOf(key);
    const after = placed?.[0];
    if (before !== undefined && before !== after) this.#keys.delete(before, key);
    if (placed) this.#keys.add(placed[0], key);
    if (placed) this.#objects.set(key, placed);
    else this.#objects.delete(key);
    return [...new Set([before, after])].filter((indexKey) => indexKey !== undefined);
  }
}
