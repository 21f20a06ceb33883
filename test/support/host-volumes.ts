import fs from 'node:fs';
import { scratchDirectory } from './scratch.ts';

/** Prints for each command whether it worked. */
export const tries = (...commands: string[]) =>
  commands.map((command) => `(${command}) >/dev/null 2>&1 && printf 'yes ' || printf 'no '`).join('\n');

export function directory(mode: number, owner = 0) {
  const path = scratchDirectory();
  fs.chmodSync(path, mode);
  fs.chownSync(path, owner, owner);
  return path;
}

export const onHost = (path: string, mount?: object) => ({ data: { hostPath: { path }, mount } });
