import { readFileSync } from 'node:fs';

/** A file as editors save it: UTF-8 or, by its byte order mark, UTF-16, with any line ending. */
export function readTextFile(path: string | number, flag: string): string {
  let bytes: Buffer;
  try {
    bytes = readFileSync(path);
  } catch (cause) {
    throw new Error(`cannot read ${path} (${(cause as NodeJS.ErrnoException).code}); check ${flag}`, {
      cause,
    });
  }
  const mark = bytes.toString('hex', 0, 2);
  const encoding = mark === 'fffe' ? 'utf-16le' : mark === 'feff' ? 'utf-16be' : 'utf-8';
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes).replace(/\r\n?/g, '\n');
  } catch (cause) {
    throw new Error(`${path} is not UTF-8 text; save it as UTF-8`, { cause });
  }
}

/** Standard input for "-". */
export function readPasswordFile(path: string): string {
  const password = readTextFile(path === '-' ? 0 : path, '--password-file').trim();
  if (!password) throw new Error(`${path} is empty; --password-file must hold the device's password`);
  return password;
}
