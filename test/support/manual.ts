import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import * as assert from 'uvu/assert';
import { expectLine } from './examples-sent.ts';

export const PAGES = [
  'README.md',
  'CONTRIBUTING.md',
  ...readdirSync('docs')
    .filter((name) => name.endsWith('.md'))
    .map((name) => `docs/${name}`),
];

/** The languages of examples that can be run. The others show types, transcripts and help. */
export const RUNNABLE = ['sh', 'console', 'yaml', 'c'];

function blocksIn(page: string, languages: string[]) {
  const content = readFileSync(page, 'utf8');
  return [...content.matchAll(/^```(\w*)\n(.*?)^```$/gms)]
    .filter(([, language]) => languages.includes(language!))
    .map(({ 2: text, index }) => ({
      page,
      text: text!,
      fenceLine: content.slice(0, index).split('\n').length,
    }));
}

/** Without printed output, comments, and lines that have no word. */
function linesOf({ page, text, fenceLine }: ReturnType<typeof blocksIn>[number]) {
  const isTranscript = text.startsWith('$ ');
  return text
    .split('\n')
    .map((line, index) => ({
      place: `${page}:${fenceLine + 1 + index}`,
      line: (isTranscript ? (/^\$ (.*)/.exec(line)?.[1] ?? '') : line).replace(/(^| +)#.*/, ''),
    }))
    .filter(({ line }) => /\w/.test(line));
}

/** The page's fenced examples in one of these languages. */
export function examplesIn(page: string, ...languages: string[]) {
  return blocksIn(page, languages).map(({ text }) => text);
}

export function runnableLinesIn(page: string) {
  return blocksIn(page, RUNNABLE).flatMap(linesOf);
}

/**
 * The first example that has these words, without its printed output, and with a test's addresses and paths in
 * place of the manual's. `page` is README, or a name in docs/. A line that is changed in another way has not been run.
 */
export function example(page: string, words: string, replacements: Record<string, string> = {}) {
  const file = page === 'README' ? 'README.md' : `docs/${page}.md`;
  const block = blocksIn(file, RUNNABLE).find(({ text }) => text.includes(words));
  assert.ok(block, `${file} has no example with "${words}"`);
  const lines = linesOf(block);
  let { text } = block;
  if (text.startsWith('$ ')) text = text.match(/(?<=^\$ ).*/gm)!.join('\n');
  for (const [written, used] of Object.entries(replacements)) {
    assert.ok(text.includes(written), `"${written}" is not in:\n${text}`);
    text = text.replaceAll(written, () => used);
    for (const each of lines) each.line = each.line.replaceAll(written, () => used);
  }
  for (const { place, line } of lines) expectLine(place, line);
  return text;
}

/** A script's command lines, without comments. */
export function commandsOf(script: string): [string, ...string[]] {
  const lines = script
    .replaceAll('\\\n', ' ')
    .replace(/(^| +)#.*/gm, '')
    .split('\n');
  return lines.filter(Boolean) as [string, ...string[]];
}

/** As a shell splits it. */
export function wordsOf(line: string) {
  return execFileSync('sh', ['-fc', `printf '%s\\n' ${line}`], { encoding: 'utf8' })
    .trim()
    .split('\n');
}
