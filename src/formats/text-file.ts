import { readFileSync } from 'node:fs';

/** A file as editors save it: UTF-8 or, by its byte order mark, UTF-16, with any line ending. */
export function readTextFile(path: string | number, flag: string): string {
  const name = path === 0 ? 'standard input' : path;
  let bytes: Buffer;
  try {
    bytes = readFileSync(path);
  } catch (cause) {
    throw new Error(`cannot read ${name} (${(cause as NodeJS.ErrnoException).code}); check ${flag}`, {
      cause,
    });
  }
  const mark = bytes.toString('hex', 0, 2);
  const encoding = mark === 'fffe' ? 'utf-16le' : mark === 'feff' ? 'utf-16be' : 'utf-8';
  try {
    const text = new TextDecoder(encoding, { fatal: true }).decode(bytes);
    if (text.includes('\0')) throw new Error('it is binary, or UTF-16 without a byte order mark');
    return text.replace(/\r\n?/g, '\n');
  } catch (cause) {
    const lines = new TextDecoder(encoding).decode(bytes).split(/\r\n?|\n/);
    const line = lines.findIndex((text) => text.includes('\uFFFD') || text.includes('\0')) + 1;
    throw new Error(`${name} is not UTF-8 text at line ${line}; save it as UTF-8`, { cause });
  }
}

const PASTED: [pattern: RegExp, cause: string][] = [
  [/^```/, 'a Markdown code fence is not YAML; remove it'],
  [/^\/\//, 'neither YAML nor JSON has // comments; remove it'],
  [/^ *(- +)*(-|"?[\w./-]+"?: *)?\u00A0/, 'a no-break space stands for a space; type a plain one'],
];

/** What a copy from a web page leaves in YAML. A parser misreads it, or blames something else. */
export function pastingProblem(text: string): { line: number; cause: string } | undefined {
  for (const [at, line] of text.split('\n').entries()) {
    const cause = PASTED.find(([pattern]) => pattern.test(line))?.[1];
    if (cause) return { line: at + 1, cause };
  }
  return undefined;
}

/** Standard input for "-". */
export function readPasswordFile(path: string): string {
  const password = readTextFile(path === '-' ? 0 : path, '--password-file').trim();
  if (!password) throw new Error(`${path} is empty; --password-file must hold the device's password`);
  return password;
}
