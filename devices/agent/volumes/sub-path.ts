import fs from 'node:fs';
import { join } from 'node:path';
import { runSystemProgram } from '../../system/system-program.ts';

/** Linux's flag for a descriptor that only names a file. Node has no constant for it. */
export const O_PATH = 0o10000000;

const through = (fd: number): string => `/proc/${process.pid}/fd/${fd}`;

export function partsOf(subPath: string): string[] {
  const parts = subPath.split('/').filter((part) => part !== '' && part !== '.');
  if (subPath.startsWith('/') || parts.includes('..')) throw leaving(subPath);
  return parts;
}

function leaving(subPath: string): Error {
  return new Error(`the subPath "${subPath}" leaves the volume`);
}

/** Where `path` really is. Throws unless that is in the volume. */
export function realPathWithin(volume: string, path: string, subPath: string): string {
  const real = fs.realpathSync.native(path);
  if (!`${real}/`.startsWith(join(fs.realpathSync.native(volume), '/'))) throw leaving(subPath);
  return real;
}

/** Walks down by descriptors, making what is missing, so that a link that is swapped in meanwhile leads nowhere. */
function openWithin(volume: string, subPath: string): number {
  const { mode, gid } = fs.statSync(volume);
  let fd = fs.openSync(volume, O_PATH);
  try {
    for (const part of partsOf(subPath)) {
      const path = join(through(fd), part);
      const isNew = !fs.lstatSync(path, { throwIfNoEntry: false });
      if (isNew) fs.mkdirSync(path);
      const parent = fd;
      fd = fs.openSync(path, O_PATH);
      fs.closeSync(parent);
      realPathWithin(volume, through(fd), subPath);
      if (!isNew) continue;
      fs.chownSync(through(fd), -1, gid);
      fs.chmodSync(through(fd), mode & 0o7777);
    }
    return fd;
  } catch (error) {
    fs.closeSync(fd);
    throw error;
  }
}

/** Mounts a part of the volume on `pin`, a new path that pods cannot change, for the engine to mount in its turn. */
export async function pinSubPath(volume: string, subPath: string, pin: string): Promise<void> {
  const fd = openWithin(volume, subPath);
  try {
    const wanted = fs.fstatSync(fd);
    if (wanted.isDirectory()) fs.mkdirSync(pin);
    else fs.writeFileSync(pin, '');
    await runSystemProgram(['mount', '--no-canonicalize', '--bind', through(fd), pin]);
    const pinned = fs.statSync(pin);
    if (pinned.ino !== wanted.ino || pinned.dev !== wanted.dev) throw leaving(subPath);
  } finally {
    fs.closeSync(fd);
  }
}
