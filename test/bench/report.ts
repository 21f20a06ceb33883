import type { Context } from '../support/suite.ts';

export const missedTargets: string[] = [];

export function percentile(samples: number[], share: number) {
  const sorted = samples.toSorted((a, b) => a - b);
  return sorted[Math.min(sorted.length - 1, Math.floor(sorted.length * share))]!;
}

export const median = (samples: number[]) => percentile(samples, 0.5);

/** Prints a figure and, if it has a target, whether it meets it. */
export function report(
  name: string,
  value: number,
  unit: string,
  target: { under?: number; atLeast?: number } = {},
) {
  const { under = Infinity, atLeast = -Infinity } = target;
  const isMet = value < under && value >= atLeast;
  const goal = (under < Infinity && `under ${under}`) || (atLeast > -Infinity && `at least ${atLeast}`);
  const verdict = goal ? `${isMet ? 'ok' : 'MISSED'} (${goal})` : '';
  if (!isMet) missedTargets.push(name);
  console.log(
    `  ${name.padEnd(58)} ${String(Number(value.toFixed(value < 10 ? 2 : 1))).padStart(8)} ${unit.padEnd(8)} ${verdict}`.trimEnd(),
  );
}

export async function timed(work: () => Promise<unknown>) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/** Runs a benchmark, and then what it has deferred. */
export async function measure(benchmark: (context: Context) => Promise<void>) {
  const cleanups: (() => unknown)[] = [];
  try {
    await benchmark({ defer: (cleanup) => void cleanups.push(cleanup) });
  } finally {
    for (const cleanup of cleanups.reverse()) await cleanup();
  }
}
