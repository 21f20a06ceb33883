import { fail } from './errors.ts';

export const TEMPLATE_LIMITS = {
  sourceLength: 8192,
  /** This also bounds the stack, since a chain such as `a + b + c` is as deep as it is long. */
  tokens: 2048,
  /** Of brackets and blocks in the source, and of the values that are printed or compared. */
  depth: 32,
  /** For one rendering. A character that is read or made takes a step, so this bounds every size too. */
  steps: 100_000,
  /** As large as the largest float. */
  integerBits: 1024,
  /** Of the sources whose compiled form is kept, for all devices together. */
  cachedLength: 256 * 1024,
};

/** What an item of a list or a dictionary costs. */
export const ITEM_STEPS = 10;

// Rendering is synchronous and never nested, so one count serves all templates.
let steps = 0;
let depth = 0;

export function resetSteps(): void {
  steps = 0;
}

/** By the latest rendering. Work that was refused does not count. */
export function stepsTaken(): number {
  return steps <= TEMPLATE_LIMITS.steps ? steps : TEMPLATE_LIMITS.steps;
}

/** Call it before the work, if that can be larger than what it starts from. */
export function spend(count: number): void {
  steps += Math.max(count, 0);
  if (!(steps <= TEMPLATE_LIMITS.steps)) fail(`it takes more than ${TEMPLATE_LIMITS.steps} steps`);
}

/** At worst, a search compares all of `part` at each position. */
export function spendOnSearch(text: string, part: string): void {
  spend(text.length * (1 + part.length / 256));
}

export function nested<T>(work: () => T): T {
  if (depth >= TEMPLATE_LIMITS.depth) fail(`it is nested more than ${TEMPLATE_LIMITS.depth} deep`);
  depth++;
  try {
    return work();
  } finally {
    depth--;
  }
}
