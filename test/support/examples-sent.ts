// Notes in the journal which lines of the manual's examples really leave the test: as a program's arguments or
// input, in a file that the arguments name, or in a request to the API server. test/manual judges by these notes.
import type { ChildProcess } from 'node:child_process';
import { subscribe } from 'node:diagnostics_channel';
import { readFileSync, statSync } from 'node:fs';
import { record } from './suite-journal.ts';

const MAX_FILE_BYTES = 16_384;

/** Each line that a test has taken, by its place, as its words after the test's replacements. */
const taken = new Map<string, { place: string; words: string[] }>();

/** JSON's escapes end a word, as the white space that they stand for does. */
const wordsIn = (text: string): string[] => text.replace(/\\+[nt]/g, ' ').match(/-*\w[\w.-]*/g) ?? [];

function hasInOrder(words: string[], text: string[]) {
  let next = 0;
  return words.every((word) => (next = text.indexOf(word, next) + 1) > 0);
}

export function expectLine(place: string, line: string) {
  taken.set(`${place} ${line}`, { place, words: wordsIn(line) });
}

/** Tests turn YAML into JSON and add flags, so a line counts when one text has all its words, in their order. */
export function noteSent(text: string) {
  const sentWords = taken.size > 0 ? wordsIn(text) : [];
  const lines = [...taken.values()].filter(({ words }) => hasInOrder(words, sentWords));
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
    // Tests start the command by the path that its `bin` has.
    const line = child.spawnargs.join(' ').replace(/\S*dist\/src\/cli\/main\.js/, 'motelet');
    noteSent(line);
    if (taken.size > 0)
      for (const path of line.match(/[\w./-]+\.(yaml|sh|c)\b/g) ?? []) noteSent(contentOf(path));
  });
});
