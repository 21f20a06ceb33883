// What a test file tells test/run.ts: JSON lines in a file, which survive however the process ends.
import { appendFileSync, existsSync, readFileSync } from 'node:fs';

export interface Result {
  name: string;
  outcome: 'passed' | 'failed' | 'skipped';
  durationMs?: number;
  reason?: string;
}

export interface Entry {
  result?: Result;
  /** When the step that starts now must be over. Only another process can stop a busy loop. */
  deadline?: number;
  finished?: true;
}

export const JOURNAL_VARIABLE = 'MOTELET_TEST_JOURNAL';

const journalFile = process.env[JOURNAL_VARIABLE];
// Processes that a test starts must not write to this file's journal.
delete process.env[JOURNAL_VARIABLE];

export function record(entry: Entry) {
  if (journalFile) appendFileSync(journalFile, `${JSON.stringify(entry)}\n`);
}

export function readJournal(file: string): Entry[] {
  const completeLines = existsSync(file) ? readFileSync(file, 'utf8').split('\n').slice(0, -1) : [];
  return completeLines.map((line) => JSON.parse(line));
}

export function formatResult({ name, outcome, durationMs, reason }: Result) {
  const mark = { passed: 'ok  ', failed: 'FAIL', skipped: 'skip' }[outcome];
  const duration = durationMs === undefined ? '' : ` (${Math.round(durationMs)} ms)`;
  return `  ${mark} ${name}${duration}${reason ? `: ${reason.split('\n')[0]}` : ''}`;
}
