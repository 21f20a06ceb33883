// Notes in the journal which lines of the manual's examples really leave the test: as a program's arguments or
// input, in a file that the arguments name, or in a request to the API server. test/manual judges by these notes.
import type { ChildProcess } from 'node:child_process';
import { subscribe } from 'node:diagnostics_channel';
import { readFileSync, statSync } from 'node:fs';
import { record } from './suite-journal.ts';

const MAX_FILE_BYTES = 16_384;

/** Each line that a test has taken, by its place, as its words after the test's replacements. */
const taken = new Map<string, { place: string; words: string[] }>();

export function expectLine(place: string, line: string) {
  taken.set(`${place} ${line}`, { place, words: line.match(/-*\w[\w.-]*/g) ?? [] });
}

/** Tests turn YAML into JSON and add flags, so a line counts when one text has all its words. */
export function noteSent(text: string) {
  const lines = [...taken.values()].filter(({ words }) => words.every((word) => text.includes(word)));
  const sent = [...lines.map(({ place }) => place), ...(text.match(/deploy\/examples\/[\w.-]+/g) ?? [])];
  if (sent.length > 0) record({ sent });
}

function contentOf(path: string) {
  try {
    const stats = statSync(path);
    return stats.isFile() && stats.size > 0 && stats.size < MAX_FILE_BYTES ? readFileSync(path, 'utf8') : '';
  } catch {
    return '';
  }
}

subscribe('child_process', (message) => {
  const child = (message as { process: ChildProcess }).process;
  child.once('spawn', () => {
    const line = child.spawnargs.join(' ');
    noteSent(line);
    if (taken.size > 0)
      for (const path of line.match(/[\w./-]+\.(yaml|sh|c)\b/g) ?? []) noteSent(contentOf(path));
  });
});
