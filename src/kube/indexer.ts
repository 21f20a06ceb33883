const NONE: ReadonlySet<never> = new Set();

/** Sets of members by key, with no entry left for an empty set. */
export class Indexer<Member> {
  readonly #groups = new Map<string, Set<Member>>();

  get(key: string): ReadonlySet<Member> {
    return this.#groups.get(key) ?? NONE;
  }

  keys(): IterableIterator<string> {
    return this.#groups.keys();
  }

  add(key: string, member: Member): void {
    this.#groups.set(key, (this.#groups.get(key) ?? new Set<Member>()).add(member));
  }

  delete(key: string, member: Member): void {
    const group = this.#groups.get(key);
    if (group?.delete(member) && group.size === 0) this.#groups.delete(key);
  }
}
