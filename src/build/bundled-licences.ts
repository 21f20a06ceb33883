import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

function licenceOf(directory: string): string {
  const read = (file: string): string => readFileSync(join(directory, file), 'utf8');
  const { name, version, license } = JSON.parse(read('package.json')) as Record<string, string>;
  const texts = readdirSync(directory).filter((file) => /^(licen[cs]e|notice)/i.test(file));
  return [`# ${name} ${version} (${license})`, ...texts.map(read)].join('\n\n');
}

/** The licences of the packages that these files are from, which must travel with copies of their code. */
export function licencesOf(files: string[]): string {
  const packages = files.flatMap((file) => /^.*\/node_modules\/(?:@[^/]+\/)?[^/]+/.exec(file) ?? []);
  return [...new Set(packages)].sort().map(licenceOf).join('\n\n');
}
