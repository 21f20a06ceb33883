// Usage: run.ts unit|main|all [FILTER...]. Runs the tier's files whose path has one of the filters.
import { existsSync, readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { findBinaries } from '../src/dev/binaries.ts';
import { bundleTests } from './runner/bundle-tests.ts';
import { planePool } from './runner/plane-pool.ts';
import { runFile } from './runner/run-file.ts';
import { filesOf, LAST_FILE, TIERS } from './runner/tiers.ts';
import { builtRelease } from './support/release.ts';
import { scratchDirectory } from './support/scratch.ts';
import { formatResult, journalOf, JOURNALS_VARIABLE, resultsIn } from './support/suite-journal.ts';

// A file spends much of its time waiting.
const FILES_AT_ONCE = 4;

const interruption = new AbortController();
const { signal } = interruption;
for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(name, () => interruption.abort());

process.env[JOURNALS_VARIABLE] = resolve(process.env[JOURNALS_VARIABLE] || scratchDirectory());

function selectFiles([tier = '', ...filters]: string[]) {
  if (!(tier in TIERS)) throw new Error(`Name a tier first: ${Object.keys(TIERS).join(', ')}.`);
  return filesOf(tier as keyof typeof TIERS).filter(
    (path) => filters.length === 0 || filters.some((filter) => path.includes(filter)),
  );
}

/** So that no file spends its deadline on it. Where this fails, the files that need the program say so. */
async function fetchPrograms(files: string[]) {
  const print = (error: Error) => console.log(error.message);
  if (files.some((file) => !/^test\/(unit|component)\//.test(file)))
    await findBinaries({ progress: console.log, signal }).catch(print);
  if (files.some((file) => readFileSync(file, 'utf8').includes('/release.ts')))
    await builtRelease().catch(print);
}

function printFile(file: string, durationMs: number, output: string) {
  const results = resultsIn(journalOf(file));
  if (results.length === 0) return;
  console.log([`${file} (${(durationMs / 1000).toFixed(1)} s)`, ...results.map(formatResult)].join('\n'));
  if (results.some(({ outcome }) => outcome === 'failed'))
    console.log(output.trimEnd().replace(/^/gm, '  | '));
}

async function runFiles(files: string[]) {
  await fetchPrograms(files);
  const argumentsFor = await bundleTests(files);
  const pool = planePool();
  async function work(queue: string[]) {
    for (let file = queue.shift(); file && !signal.aborted; file = queue.shift()) {
      const startedAt = Date.now();
      const output = await runFile(file, {
        args: argumentsFor(file),
        journal: journalOf(file),
        pool,
        signal,
      });
      printFile(file, Date.now() - startedAt, output);
    }
  }
  const queue = files.filter((file) => file !== LAST_FILE);
  await Promise.all(Array.from({ length: FILES_AT_ONCE }, () => work(queue))).finally(pool.close);
  await work(files.filter((file) => file === LAST_FILE));
}

function printTotals(files: string[], failuresOfRun: string[]) {
  const results = files.flatMap((file) => resultsIn(journalOf(file)).map((result) => ({ file, ...result })));
  const [passed, failed, skipped] = ['passed', 'failed', 'skipped'].map((outcome) =>
    results.filter((result) => result.outcome === outcome),
  );
  const failures = [...failed!.map(({ file, name }) => `${file}: ${name}`), ...failuresOfRun];
  if (results.length + failures.length === 0) failures.push('No test matched.');
  if (failures.length > 0) console.log(`\nFailed:\n  ${failures.join('\n  ')}`);
  const skips = skipped!.length > 0 ? `, ${skipped!.length} skipped` : '';
  console.log(`\n${passed!.length} passed, ${failures.length} failed${skips}`);
  process.exitCode = failures.length > 0 ? 1 : 0;
}

const files = selectFiles(process.argv.slice(2));
try {
  if (process.env.CI === 'true' && process.env.ONLY)
    throw new Error('ONLY is for local work; unset it when CI=true.');
  // A file that has a journal from an earlier run is only counted.
  await runFiles(files.filter((file) => !existsSync(journalOf(file))));
  printTotals(files, signal.aborted ? ['The run was interrupted.'] : []);
} catch (error) {
  printTotals(files, [(error as Error).message]);
}
