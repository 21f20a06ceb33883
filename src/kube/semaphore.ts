export type Priority = 'lease' | 'normal' | 'background';

/** Lower priorities stop short of the limit, so a lease never waits long. */
const HEADROOM: Record<Priority, number> = { lease: 0, normal: 4, background: 8 };
export const IN_ORDER: Priority[] = ['lease', 'normal', 'background'];

/** Bounds the requests in flight: far beyond a hundred, the API server answers most with 429. */
export class Semaphore {
  readonly #limit: number;
  readonly #waiting: Record<Priority, (() => void)[]> = { lease: [], normal: [], background: [] };
  #used = 0;

  constructor(limit: number) {
    this.#limit = limit;
  }

  waiting(priority: Priority): number {
    return this.#waiting[priority].length;
  }

  async use<T>(priority: Priority, work: () => Promise<T>): Promise<T> {
    await new Promise<void>((resolve) => {
      this.#waiting[priority].push(resolve);
      this.#admit();
    });
    try {
      return await work();
    } finally {
      this.#used--;
      this.#admit();
    }
  }

  #admit(): void {
    for (const priority of IN_ORDER) {
      const limit = Math.max(1, this.#limit - HEADROOM[priority]);
      for (let admit; this.#used < limit && (admit = this.#waiting[priority].shift());) {
        this.#used++;
        admit();
      }
    }
  }
}
