// Runs one test file in a process of its own, so that a crash, a hang or a leak is pinned on it.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describeExit, type Exit, startChild } from '../../src/dev/child.ts';
import { POOL_VARIABLE } from '../support/borrowed-plane.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { JOURNAL_VARIABLE, readJournal, record, resultsIn } from '../support/suite-journal.ts';
import { startLender } from './plane-lender.ts';
import type { PlanePool } from './plane-pool.ts';

const LOAD_TIMEOUT_MS = 120_000;
// A file enforces its own deadlines, unless its event loop is blocked.
const OVERDUE_MS = 10_000;

interface Run {
  /** Those of Node.js. */
  args: string[];
  journal: string;
  pool: PlanePool;
  signal: AbortSignal;
}

/** Resolves to what the file printed. Its journal then has a failure if anything went wrong. */
export async function runFile(file: string, { args, journal, pool, signal }: Run) {
  const directory = scratchDirectory();
  const logFile = join(directory, 'output');
  const socket = join(directory, 'planes');
  const lender = await startLender(pool, socket);
  mkdirSync(dirname(journal), { recursive: true });
  writeFileSync(journal, '');
  record({ deadline: Date.now() + LOAD_TIMEOUT_MS }, journal);
  const env = { [JOURNAL_VARIABLE]: journal, [POOL_VARIABLE]: socket };
  const child = startChild({ name: file, command: process.execPath, args, env, logFile });
  let hung = false;
  const watch = setInterval(() => {
    const { deadline } = readJournal(journal).findLast((entry) => entry.deadline)!;
    hung ||= Date.now() > deadline! + OVERDUE_MS;
    if (hung || signal.aborted) void child.stop(3000);
  }, 1000);
  const exit = await child.exited;
  clearInterval(watch);
  lender.close();
  const reason = hung ? 'hung and was stopped' : unexplainedEnd(journal, exit);
  if (reason) record({ result: { name: 'the file', outcome: 'failed', reason } }, journal);
  return readFileSync(logFile, 'utf8');
}

function unexplainedEnd(journal: string, exit: Exit) {
  const isFinished = readJournal(journal).some((entry) => entry.finished);
  if (exit.code === 0) return isFinished ? undefined : 'ran no suite';
  const hasFailure = resultsIn(journal).some(({ outcome }) => outcome === 'failed');
  return isFinished && hasFailure ? undefined : describeExit(exit);
}
