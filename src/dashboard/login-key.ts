import { randomBytes, randomUUID } from 'node:crypto';
import { existsSync, linkSync, mkdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

const KEY_BYTES = 32;

function create(file: string): void {
  const draft = `${file}.${randomUUID()}`;
  writeFileSync(draft, randomBytes(KEY_BYTES), { mode: 0o600, flag: 'wx', flush: true });
  try {
    // Unlike a rename, this keeps the key of a dashboard that started at the same moment.
    linkSync(draft, file);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'EEXIST') throw error;
  } finally {
    rmSync(draft);
  }
}

/** What the dashboard's secrets are derived from. It is made at the first call. */
export function loginKeyIn(directory: string): Buffer {
  const file = join(directory, 'key-v1');
  mkdirSync(directory, { recursive: true, mode: 0o700 });
  if (!existsSync(file)) create(file);
  const { uid, mode } = statSync(file);
  if (process.getuid && (uid !== process.getuid() || mode & 0o077))
    throw new Error(`${file} is open to other users; delete it, and a new one is made`);
  const key = readFileSync(file);
  if (key.length !== KEY_BYTES) throw new Error(`${file} is damaged; delete it, and a new one is made`);
  return key;
}
