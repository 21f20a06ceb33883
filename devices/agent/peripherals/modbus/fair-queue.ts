interface Waiter {
  member: object;
  askedAt: number;
  begin: () => void;
}

/**
 * Gives a bus to one member at a time, and shares out its time and not its turns: one that has kept it for a second
 * queues as if it had come a second later for each other member. So a quick unit gets a whole sample in between two
 * requests to a slow one. The bus never stands idle while a member waits.
 */
export class FairQueue {
  /** When each is next due. */
  readonly #members = new Map<object, number>();
  readonly #waiters = new Set<Waiter>();
  #isTaken = false;

  get size(): number {
    return this.#members.size;
  }

  add(member: object): void {
    this.#members.set(member, 0);
  }

  delete(member: object): void {
    this.#members.delete(member);
  }

  /** Resolves to the function that ends the turn, which is safe to repeat. A free turn's time is not counted. */
  async take(member: object): Promise<(isFree?: boolean) => void> {
    if (this.#isTaken)
      await new Promise<void>((begin) => this.#waiters.add({ member, askedAt: performance.now(), begin }));
    this.#isTaken = true;
    const startedAt = performance.now();
    let isOver = false;
    return (isFree) => {
      if (isOver) return;
      isOver = true;
      const heldMs = isFree ? 0 : performance.now() - startedAt;
      if (this.#members.has(member)) this.#members.set(member, startedAt + heldMs * this.size);
      // By then, this member's next request is in the queue too.
      setImmediate(() => this.#next());
    };
  }

  #next(): void {
    const dueAt = ({ member, askedAt }: Waiter): number => Math.max(askedAt, this.#members.get(member) ?? 0);
    let first: Waiter | undefined;
    for (const waiter of this.#waiters) if (!first || dueAt(waiter) < dueAt(first)) first = waiter;
    this.#isTaken = first !== undefined;
    if (!first) return;
    this.#waiters.delete(first);
    first.begin();
  }
}
