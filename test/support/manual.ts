import { readdirSync, readFileSync } from 'node:fs';

export const PAGES = [
  'README.md',
  'CONTRIBUTING.md',
  ...readdirSync('docs')
    .filter((name) => name.endsWith('.md'))
    .map((name) => `docs/${name}`),
];

/** The page's fenced examples in one of these languages. */
export function examplesIn(page: string, ...languages: string[]) {
  const blocks = [...readFileSync(page, 'utf8').matchAll(/^```(\w*)\n(.*?)^```$/gms)];
  return blocks.filter(([, language]) => languages.includes(language!)).map(([, , text]) => text!);
}
