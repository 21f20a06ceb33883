// Makes a test file's exit code tell the truth about everything that uvu lets pass.
import { inspect } from 'node:util';
import { formatResult, record, type Result } from './suite-journal.ts';

const LEAK_GRACE_MS = 5000;

/** Names of the suites and tests that are declared and have no result yet. */
export const unfinished = new Set<{ name: string }>();

let failed = false;
let leakTimer: ReturnType<typeof setTimeout> | undefined;

export function report(result: Result) {
  failed ||= result.outcome === 'failed';
  record({ result });
}

/** For results that uvu does not print. */
export function announce(result: Result) {
  report(result);
  console.log(formatResult(result));
}

export function announceFailure(name: string, error: unknown) {
  announce({ name, outcome: 'failed', reason: asError(error).message });
  console.log(inspect(error));
}

export function asError(thrown: unknown) {
  return thrown instanceof Error ? thrown : new Error(`Threw ${inspect(thrown)}`);
}

export async function withDeadline(step: () => unknown, timeoutMs: number) {
  clearTimeout(leakTimer);
  record({ deadline: Date.now() + timeoutMs });
  let timer: ReturnType<typeof setTimeout> | undefined;
  const expired = new Promise((_, reject) => {
    timer = setTimeout(() => reject(new Error(`Timed out after ${timeoutMs} ms`)), timeoutMs);
  });
  try {
    await Promise.race([step(), expired]);
  } finally {
    clearTimeout(timer);
  }
}

/** The timer is unreferenced, so it fires only if something else keeps the process alive. */
export function expectExit() {
  clearTimeout(leakTimer);
  record({ deadline: Date.now() + LEAK_GRACE_MS });
  leakTimer = setTimeout(() => {
    const reason = `still open after the last test: ${process.getActiveResourcesInfo().join(', ')}`;
    announce({ name: 'leaked handle', outcome: 'failed', reason });
    process.exit(1);
  }, LEAK_GRACE_MS).unref();
}

process.on('unhandledRejection', (error) => announceFailure('unhandled rejection', error));

// Exiting, rather than dying of the signal, ends child processes and removes scratch directories.
process.once('SIGINT', () => process.exit(130));
process.once('SIGTERM', () => process.exit(143));

process.on('exit', () => {
  for (const { name } of unfinished) announce({ name, outcome: 'failed', reason: 'did not run to its end' });
  if (failed) process.exitCode ||= 1;
  record({ finished: true });
});
