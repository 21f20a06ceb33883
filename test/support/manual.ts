import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import * as assert from 'uvu/assert';

export const PAGES = [
  'README.md',
  'CONTRIBUTING.md',
  ...readdirSync('docs')
    .filter((name) => name.endsWith('.md'))
    .map((name) => `docs/${name}`),
];

/** The languages of examples that can be run. The others show types, transcripts and help. */
export const RUNNABLE = ['sh', 'console', 'yaml', 'c'];

/** The page's fenced examples in one of these languages. */
export function examplesIn(page: string, ...languages: string[]) {
  const blocks = [...readFileSync(page, 'utf8').matchAll(/^```(\w*)\n(.*?)^```$/gms)];
  return blocks.filter(([, language]) => languages.includes(language!)).map(([, , text]) => text!);
}

/** The first example that has these words. `page` is README, or a name in docs/. */
export function findExample(page: string, words: string) {
  const file = page === 'README' ? 'README.md' : `docs/${page}.md`;
  const text = examplesIn(file, ...RUNNABLE).find((each) => each.includes(words));
  assert.ok(text, `${file} has no example with "${words}"`);
  return text;
}

/** That example without its printed output, and with a test's addresses and paths in place of the manual's. */
export function example(page: string, words: string, replacements: Record<string, string> = {}) {
  let text = findExample(page, words);
  if (text.startsWith('$ ')) text = text.match(/(?<=^\$ ).*/gm)!.join('\n');
  for (const [written, used] of Object.entries(replacements)) {
    assert.ok(text.includes(written), `"${written}" is not in:\n${text}`);
    text = text.replaceAll(written, () => used);
  }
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
