import { execFileSync } from 'node:child_process';
import { chmodSync, writeFileSync } from 'node:fs';
import { scratchDirectory } from './scratch.ts';

/** A directory in which a job can write, whatever user it runs as. */
export function sharedDirectory() {
  const directory = scratchDirectory();
  chmodSync(directory, 0o777);
  return directory;
}

export function touch(file: string) {
  writeFileSync(file, '');
}

/** Shell that waits until the file exists, or until its directory has been cleaned away. */
export function waitFor(file: string) {
  return `while [ ! -e ${file} ] && [ -d ${file.replace(/[^/]+$/, '')} ]; do sleep 0.05; done`;
}

/** A zombie has ended: in a container nobody may be there to reap it. */
export function isAlive(pid: number) {
  try {
    return !execFileSync('ps', ['-o', 'stat=', '-p', String(pid)], { encoding: 'utf8' }).startsWith('Z');
  } catch {
    return false;
  }
}
