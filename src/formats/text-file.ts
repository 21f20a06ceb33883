import { isUtf8 } from 'node:buffer';
import { readFileSync } from 'node:fs';
import { decodeText } from './decode-text.ts';

function readBytes(path: string | number, name: string, flag: string): Buffer {
  try {
    return readFileSync(path);
  } catch (cause) {
    throw new Error(`cannot read ${name} (${(cause as NodeJS.ErrnoException).code}); check ${flag}`, {
      cause,
    });
  }
}

/** A text file, or standard input for 0, with "\n" for every line ending. Throws if it is not text. */
export function readTextFile(path: string | number, flag: string): string {
  const name = path === 0 ? 'standard input' : String(path);
  const bytes = readBytes(path, name, flag);
  const text = decodeText(bytes).replace(/\r\n?/g, '\n');
  // U+FFFD marks bytes that could not be decoded, unless the file itself spells it out.
  const isDamaged = (line: string): boolean =>
    line.includes('\0') || (line.includes('\uFFFD') && !isUtf8(bytes));
  const line = text.split('\n').findIndex(isDamaged) + 1;
  if (line > 0) throw new Error(`${name} is not UTF-8 text at line ${line}; save it as UTF-8`);
  return text;
}

/** Standard input for "-". */
export function readPasswordFile(path: string): string {
  const password = readTextFile(path === '-' ? 0 : path, '--password-file').trim();
  if (!password) throw new Error(`${path} is empty; --password-file must hold the device's password`);
  return password;
}
