// What a test file tells test/run.ts: JSON lines in a file, which survive however the process ends.
import { appendFileSync, existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

export interface Result {
  name: string;
  outcome: 'passed' | 'failed' | 'skipped';
  durationMs?: number;
  reason?: string;
  /** A skip that CI accepts. */
  isOptional?: boolean;
}

export interface Entry {
  result?: Result;
  /** When the step that starts now must be over. Only another process can stop a busy loop. */
  deadline?: number;
  /** The places of examples that the step at work has sent to a program. */
  sent?: string[];
  finished?: true;
}

export const JOURNAL_VARIABLE = 'MOTELET_TEST_JOURNAL';

/** The directory of a run's journals. Runs that share one do not repeat each other's files. */
export const JOURNALS_VARIABLE = 'MOTELET_TEST_JOURNALS';

const ownJournal = process.env[JOURNAL_VARIABLE];
// Processes that a test starts must not write to this file's journal.
delete process.env[JOURNAL_VARIABLE];

export function journalOf(testFile: string) {
  return join(process.env[JOURNALS_VARIABLE] ?? '', `${testFile}.jsonl`);
}

export function record(entry: Entry, journal = ownJournal) {
  if (journal) appendFileSync(journal, `${JSON.stringify(entry)}\n`);
}

export function readJournal(file: string): Entry[] {
  const completeLines = existsSync(file) ? readFileSync(file, 'utf8').split('\n').slice(0, -1) : [];
  return completeLines.map((line) => JSON.parse(line));
}

export function resultsIn(journal: string) {
  return readJournal(journal).flatMap((entry) => entry.result ?? []);
}

/** What a `before` hook sends counts for the test after it. */
export function sentByPassedTests(journal: string) {
  const entries = readJournal(journal);
  const nextOutcome = (index: number) => entries.slice(index).find(({ result }) => result)?.result?.outcome;
  return entries.flatMap(({ sent }, index) => (sent && nextOutcome(index) === 'passed' ? sent : []));
}

export function formatResult({ name, outcome, durationMs, reason }: Result) {
  const mark = { passed: 'ok  ', failed: 'FAIL', skipped: 'skip' }[outcome];
  const duration = durationMs === undefined ? '' : ` (${Math.round(durationMs)} ms)`;
  return `  ${mark} ${name}${duration}${reason ? `: ${reason.split('\n')[0]}` : ''}`;
}
