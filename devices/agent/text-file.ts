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
    throw new Error(`${name} is not UTF-8 text; save it as UTF-8`, { cause });
  }
}

/** Standard input for "-". */
export function readPasswordFile(path: string): string {
  const password = readTextFile(path === '-' ? 0 : path, '--password-file').trim();
  if (!password) throw new Error(`${path} is empty; --password-file must hold the device's password`);
  return password;
}
