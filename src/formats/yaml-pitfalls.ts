import type { YAMLError } from 'yaml';

const PITFALLS: [pattern: RegExp, cause: string][] = [
  [/^\/\//, 'neither YAML nor JSON has // comments; remove it'],
  [/^ *(- +)*(-|"?[\w./-]+"?: *)?\u00A0/, 'a no-break space stands for a space; type a plain one'],
];

/** The first line that a YAML parser would accept, but as part of a key or a value, which its author did not mean. */
export function yamlPitfall(text: string): { line: number; cause: string } | undefined {
  for (const [at, line] of text.split('\n').entries()) {
    const cause = PITFALLS.find(([pattern]) => pattern.test(line))?.[1];
    if (cause) return { line: at + 1, cause };
  }
  return undefined;
}

/** Later errors mostly follow from the first. Of several at one place, a wrong character is the cause of the others. */
export function firstYamlError(errors: YAMLError[]): YAMLError | undefined {
  const [first] = errors;
  return errors.find(({ code, pos }) => code === 'BAD_SCALAR_START' && pos[0] === first?.pos[0]) ?? first;
}
