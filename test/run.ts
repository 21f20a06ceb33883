// Bundles each test/**/*.test.ts, and runs it in a process of its own.
// Arguments select files by a part of their path.
import { spawnSync } from 'node:child_process';
import { appendFileSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { findBinaries } from '../src/dev/binaries.ts';
import { type Child, describeExit, type Exit, startChild } from '../src/dev/child.ts';
import { POOL_VARIABLE } from './support/borrowed-plane.ts';
import { bundleTests } from './support/bundle-tests.ts';
import { startLender } from './support/plane-lender.ts';
import { planePool } from './support/plane-pool.ts';
import { builtRelease } from './support/release.ts';
import { scratchDirectory } from './support/scratch.ts';
import {
  type Entry,
  formatResult,
  JOURNAL_VARIABLE,
  readJournal,
  type Result,
} from './support/suite-journal.ts';
import { threadStates } from './support/thread-states.ts';

// A file spends much of its time waiting.
const FILES_AT_ONCE = 4;
// Small files that run long. Started last, they would leave a core idle at the end.
const LONG_FILES = /\/(faults|storms|rollout|dev|runner|metrics|kubelet-cases|cluster\/manual)\.test\.ts$/;
const LOAD_TIMEOUT_MS = 120_000;
// A file enforces its own deadlines, unless its event loop is blocked.
const OVERDUE_MS = 10_000;
// Node.js would parse the public authorities at each of a thousand starts, and tests trust only their own.
const WITHOUT_PUBLIC_ROOTS = {
  NODE_OPTIONS: `${process.env.NODE_OPTIONS ?? ''} --use-openssl-ca`,
  NODE_EXTRA_CA_CERTS: undefined,
  SSL_CERT_FILE: undefined,
};

const totals = { passed: 0, failed: 0, skipped: 0 };
const failures: string[] = [];
const running = new Set<Child>();
const interruption = new AbortController();
const pool = planePool();

/** The heaviest start first. Unit tests are short, and fill the gaps at the end. */
function weightOf(path: string) {
  if (path.startsWith('test/containers/') || LONG_FILES.test(path)) return 10_000 + statSync(path).size;
  return statSync(path).size / (path.startsWith('test/unit/') ? 4 : 1);
}

function selectFiles(filters: string[]) {
  return readdirSync('test', { recursive: true, encoding: 'utf8' })
    .map((path) => join('test', path))
    .filter((path) => path.endsWith('.test.ts'))
    .filter((path) => filters.length === 0 || filters.some((filter) => path.includes(filter)))
    .sort((a, b) => weightOf(b) - weightOf(a));
}

async function runFile(file: string, args: string[]) {
  const directory = scratchDirectory();
  const journal = join(directory, 'journal');
  const logFile = join(directory, 'output');
  const socket = join(directory, 'planes');
  const lender = await startLender(pool, socket);
  const startedAt = Date.now();
  const child = startChild({
    name: file,
    command: process.execPath,
    args,
    env: {
      [JOURNAL_VARIABLE]: journal,
      [POOL_VARIABLE]: socket,
      ...WITHOUT_PUBLIC_ROOTS,
    },
    logFile,
  });
  running.add(child);
  let hung = false;
  const watch = setInterval(() => {
    const entries = readJournal(journal);
    const deadline = entries.findLast((entry) => entry.deadline)?.deadline;
    if (hung || Date.now() <= (deadline ? deadline + OVERDUE_MS : startedAt + LOAD_TIMEOUT_MS)) return;
    hung = true;
    const stage = entries.some((entry) => entry.finished) ? 'after' : 'before';
    appendFileSync(logFile, `Hung ${stage} its exit event. Threads: ${threadStates(child.pid).join('; ')}\n`);
    void child.stop(1000);
  }, 1000);
  const exit = await child.exited;
  clearInterval(watch);
  lender.close();
  running.delete(child);
  printFile(file, resultsOf(readJournal(journal), exit, hung), Date.now() - startedAt, logFile);
}

function resultsOf(journal: Entry[], exit: Exit, hung: boolean): Result[] {
  const results = journal.flatMap((entry) => entry.result ?? []);
  const finished = journal.some((entry) => entry.finished);
  const explained = exit.code === 0 || results.some(({ outcome }) => outcome === 'failed');
  if (finished && explained && !hung) return results;
  const ending = exit.code === 0 ? 'ran no suite' : describeExit(exit);
  return [
    ...results,
    { name: 'the file', outcome: 'failed', reason: hung ? 'hung and was stopped' : ending },
  ];
}

function printFile(file: string, results: Result[], durationMs: number, logFile: string) {
  if (results.length === 0) return;
  console.log(`${file} (${(durationMs / 1000).toFixed(1)} s)`);
  for (const result of results) {
    totals[result.outcome]++;
    console.log(formatResult(result));
  }
  const failed = results.filter(({ outcome }) => outcome === 'failed');
  failures.push(...failed.map(({ name }) => `${file}: ${name}`));
  if (failed.length > 0) console.log(readFileSync(logFile, 'utf8').trimEnd().replace(/^/gm, '  | '));
}

function failRun(reason: string) {
  totals.failed++;
  failures.push(reason);
}

/** All that starts afterwards inherits this. */
function tuneForBusyCores() {
  // Kubernetes's programs spend much of their time collecting garbage, and waking threads that find no free core.
  Object.assign(process.env, { GOGC: '400', GOMAXPROCS: '1' });
  // A process that wakes then waits for its turn, which more than halves the context switches. Only Linux has chrt.
  spawnSync('chrt', ['--batch', '--pid', '0', String(process.pid)]);
  // Go's monitor thread wakes every 20 µs while a program works. This lets the kernel put off a timer by 2 ms.
  try {
    writeFileSync('/proc/self/timerslack_ns', '2000000');
  } catch {
    // Only Linux has it.
  }
}

async function runAll(files: string[]) {
  const { signal } = interruption;
  // Fetched here so that no file spends its deadline on it. Files that need them report a failure themselves.
  await findBinaries({ progress: console.log, signal }).catch((error: Error) => console.log(error.message));
  if (files.some((file) => readFileSync(file, 'utf8').includes('/release.ts')))
    await builtRelease().catch((error: Error) => console.log(error.message));
  const argumentsFor = await bundleTests(files);
  tuneForBusyCores();
  async function takeFiles() {
    for (let file = files.shift(); file && !signal.aborted; file = files.shift())
      await runFile(file, argumentsFor(file));
  }
  await Promise.all(Array.from({ length: FILES_AT_ONCE }, takeFiles)).finally(pool.close);
}

for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) {
  process.on(signal, () => {
    interruption.abort();
    for (const child of running) void child.stop(3000);
  });
}

const files = selectFiles(process.argv.slice(2));
if (process.env.CI === 'true' && process.env.ONLY) failRun('ONLY is for local work; unset it when CI=true.');
else if (files.length > 0) await runAll(files).catch((error: Error) => failRun(error.message));

if (interruption.signal.aborted) failRun('The run was interrupted.');
if (totals.passed + totals.failed + totals.skipped === 0) failRun('No test matched.');
if (failures.length > 0) console.log(`\nFailed:\n${failures.map((failure) => `  ${failure}`).join('\n')}`);
console.log(
  `\n${totals.passed} passed, ${totals.failed} failed${totals.skipped ? `, ${totals.skipped} skipped` : ''}`,
);
process.exitCode = totals.failed > 0 ? 1 : 0;
