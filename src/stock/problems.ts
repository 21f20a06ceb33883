import { printableAbridged } from '../protocol/text.ts';
import { STOCK_LIMITS } from './limits.ts';

/** What is wrong with the parts of a thing or a device. The first few are kept. */
export class Problems {
  #bySubject: Map<string, string> | undefined;

  get isEmpty(): boolean {
    return !this.#bySubject?.size;
  }

  get list(): string[] {
    return [...(this.#bySubject?.values() ?? [])];
  }

  /** Returns whether the list has changed. A subject keeps its first problem, so that it costs one write. */
  set(subject: string, problem: string | undefined): boolean {
    if (problem === undefined) return this.#bySubject?.delete(subject.slice(0, 256)) ?? false;
    const known = (this.#bySubject ??= new Map());
    if (known.has(subject.slice(0, 256)) || known.size >= STOCK_LIMITS.problems) return false;
    known.set(
      subject.slice(0, 256),
      `${printableAbridged(subject, 120)}: ${printableAbridged(problem, 200)}`,
    );
    return true;
  }
}
