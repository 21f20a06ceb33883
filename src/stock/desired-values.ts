import { hasValue, write, type Target } from './commands.ts';
import { NotSent, Unsupported } from './errors.ts';

const SILENCE_MS = 20_000;

interface Attempt {
  text: string;
  /** Takes it back, unless it has left. */
  superseded: AbortController;
  /** It did not leave, and is made again at the next chance. */
  isDue?: boolean;
  problem?: string;
}

/** Of a Peripheral's properties, by name. */
export function desiredIn(
  properties: readonly { name: string; desired?: string | null }[],
): Map<string, string> {
  return new Map(properties.flatMap(({ name, desired }) => (desired == null ? [] : [[name, desired]])));
}

/** Writes one thing's desired values: each when it changes, and all when the thing is connected anew. */
export class DesiredValues {
  readonly #attempts = new Map<string, Attempt>();
  readonly #underway = new Set<Promise<void>>();
  readonly #onProblem: () => void;

  constructor(onProblem: () => void) {
    this.#onProblem = onProblem;
  }

  /** Of those that the thing has not reached. */
  problemsOf({ thing }: Target): string[] {
    return [...this.#attempts].flatMap(([name, { text, problem }]) =>
      problem && !hasValue(thing, name, text) ? `the desired ${name}: ${problem}` : [],
    );
  }

  /** Call whenever the values, the thing or the way to it may have changed. Only what is due is written. */
  apply(target: Target, desired: ReadonlyMap<string, string>): void {
    for (const [name, { superseded }] of this.#attempts) {
      if (desired.has(name)) continue;
      superseded.abort();
      this.#attempts.delete(name);
    }
    if (target.thing.absence) return this.reset();
    for (const [name, text] of desired) {
      const earlier = this.#attempts.get(name);
      if (earlier?.text === text && !earlier.isDue) continue;
      const attempt = { text, superseded: new AbortController() };
      earlier?.superseded.abort();
      this.#attempts.set(name, attempt);
      // After an earlier write, the value that it reports may be about to change.
      if (!earlier && hasValue(target.thing, name, text)) continue;
      const underway: Promise<void> = this.#write(target, name, attempt).then(() => {
        this.#underway.delete(underway);
      });
      this.#underway.add(underway);
    }
  }

  /** The thing may have lost its values, so the next `apply` writes them all. */
  reset(): void {
    for (const attempt of this.#attempts.values()) {
      attempt.superseded.abort();
      attempt.isDue = true;
    }
  }

  /** Resolves when no write is under way. */
  async settled(): Promise<void> {
    while (this.#underway.size > 0) await Promise.all(this.#underway);
  }

  async #write(target: Target, name: string, attempt: Attempt): Promise<void> {
    const { signal } = attempt.superseded;
    try {
      await write(target, name, attempt.text, target.host.afterSilence(SILENCE_MS, signal));
    } catch (error) {
      if (signal.aborted || target.host.closed.aborted) return;
      const isDescribed = target.thing.properties.has(name);
      attempt.isDue = error instanceof NotSent && !(error instanceof Unsupported && isDescribed);
      const isNews = attempt.problem === undefined;
      attempt.problem = (error as Error).message;
      if (isNews) this.#onProblem();
    }
  }
}
