import { keyOf } from '../kube/objects.ts';
import { printable } from '../protocol/text.ts';
import { columns, screen, someOf } from '../views/columns.ts';
import type { Entry } from './entry.ts';
import type { Remark } from '../input/findings.ts';
import type { ImportFile } from './read-entries.ts';

export interface Outcome {
  kind: Entry['kind'];
  namespace: string;
  name: string;
  line: number;
  /** A write that got no clear answer is `unconfirmed`: it may have been stored. */
  result: 'created' | 'updated' | 'unchanged' | 'failed' | 'unconfirmed';
  changes?: string[];
  /** In a dry run: what the file was taken to say. */
  spec?: object;
  username?: string;
  topicNamespace?: string;
  password?: string;
  error?: string;
}

/** The output, in pieces, so that each password is printed as soon as it counts. */
export interface Report {
  start: string;
  row(outcome: Outcome, index: number): string;
  end(outcomes: Outcome[]): string;
}

const byLine = (remarks: Remark[]): Remark[] => remarks.toSorted((a, b) => a.line - b.line);

export function jsonReport({ findings }: ImportFile, dryRun: boolean): Report {
  const list = (remarks: Remark[]): string =>
    `[${byLine(remarks)
      .map((remark, at) => item(remark, at))
      .join('')}\n  ]`;
  const item = (value: object, index: number): string =>
    `${index > 0 ? ',' : ''}\n    ${JSON.stringify(value)}`;
  return {
    start: `{\n  "dryRun": ${dryRun},\n  "objects": [`,
    row: item,
    end: () =>
      `\n  ],\n  "leftOut": ${list(findings.leftOut)},\n  "warnings": ${list(findings.warnings)}\n}\n`,
  };
}

/** One line for a field, however many devices have it. */
function remarkLines(title: string, remarks: Remark[]): string[] {
  const groups = new Map<string, { field: string; reason: string; lines: string[] }>();
  for (const { line, field, reason } of byLine(remarks)) {
    const group = groups.get(field + reason) ?? { field: printable(field, 200), reason, lines: [] };
    groups.set(field + reason, group);
    group.lines.push(String(line));
  }
  const rows = [...groups.values()].map(({ field, reason, lines }) => [
    `  line${lines.length > 1 ? 's' : ''} ${someOf(lines, 3)}`,
    `${field}: ${reason}`,
  ]);
  return rows.length > 0 ? [title, ...columns(rows)] : [];
}

function summary(outcomes: Outcome[], dryRun: boolean): string[] {
  const count = (wanted: Outcome['result']): number =>
    outcomes.filter(({ result }) => result === wanted).length;
  const counts = `${count('created')} created, ${count('updated')} updated, ${count('unchanged')} unchanged`;
  if (dryRun) return [`${counts} in a dry run. Nothing was written.`];
  const advice =
    'The passwords are shown only this once. A device logs in with its NAME above as the username.';
  return [`${counts}.`, ...(outcomes.some(({ password }) => password) ? [advice] : [])];
}

export function textReport({ entries, findings }: ImportFile, dryRun: boolean): Report {
  const width = entries.reduce((max, entry) => Math.max(max, keyOf(entry).length), 'NAME'.length);
  const line = (kind: string, name: string, result: string, detail: string): string =>
    `${`${kind.padEnd(10)}  ${name.padEnd(width)}  ${result.padEnd(9)}  ${detail}`.trimEnd()}\n`;
  return {
    start: line('KIND', 'NAME', 'RESULT', dryRun ? 'CHANGES' : 'PASSWORD OR CHANGES'),
    row: ({ kind, namespace, name, result, password, changes = [] }) =>
      line(kind, `${namespace}/${name}`, result, password ?? printable(someOf(changes, 4), 500)),
    end: (outcomes) =>
      `\n${screen([remarkLines('Not carried over:', findings.leftOut), remarkLines('To check:', findings.warnings), summary(outcomes, dryRun)])}\n`,
  };
}
