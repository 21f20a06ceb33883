import { printable } from '../protocol/text.ts';
import { columns, screen } from '../views/columns.ts';
import type { Finding } from './finding.ts';

const MAX_TEXT = 1000;
const LABELS = { ok: 'ok', warning: 'WARNING', failure: 'FAILURE', unknown: 'not checked' };

export type Result = Finding & { check: string };

/** A finding may quote the cluster, and JSON would pass some control codes on. */
export function resultOf(check: string, { status, message, fix, commands }: Finding): Result {
  return {
    check,
    status,
    message: printable(message, MAX_TEXT),
    fix: fix && printable(fix, MAX_TEXT),
    commands: commands?.map((line) => printable(line, Infinity)),
  };
}

export function describeResults(results: Result[]): string {
  const headlines = columns(results.map(({ status, check, message }) => [LABELS[status], check, message]));
  const lines = results.flatMap(({ fix, commands = [] }, at) => [
    headlines[at] ?? '',
    ...(fix ? [`    ${fix}`] : []),
    ...commands.map((command) => `      ${command}`),
  ]);
  const count = (wanted: Finding['status']): number =>
    results.filter(({ status }) => status === wanted).length;
  const totals = `${count('ok')} ok, ${count('warning')} with a warning, ${count('failure')} failed, ${count('unknown')} not checked`;
  return screen([lines, [totals]]);
}
