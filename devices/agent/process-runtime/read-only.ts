import { accessSync, closeSync, constants, openSync } from 'node:fs';
import { mountsSeenBy } from '../volumes/mounts.ts';
import { O_PATH } from '../volumes/sub-path.ts';
import { isWithin, realPaths } from './paths.ts';

/** Of the paths that hold a file, the innermost decides. Nothing becomes writable that was not. */
export interface Access {
  readOnly: string[];
  writable: string[];
}

/** Runs a script in the mount namespace, with `fds` as its descriptors from 3 on. */
type RunInside = (script: string, args: string[], fds: number[]) => Promise<unknown>;

/** By descriptor: with a path, a link that is swapped in could put a pod's directory over the system's. */
const BIND = 'for fd; do mount -n --no-canonicalize --rbind /proc/self/fd/$fd /proc/self/fd/$fd; done';
/** One that is hidden under another cannot be reached, so the outcome is checked instead. */
const REMOUNT = 'while [ $# -gt 0 ]; do mount -n -o "remount,bind,ro$2" none "$1" || :; shift 2; done';
/** A remount clears those that it does not repeat. */
const KEPT_OPTIONS = ['nosuid', 'nodev', 'noexec', 'nosymfollow'];

function canWrite(path: string): boolean {
  try {
    accessSync(path, constants.W_OK);
    return true;
  } catch {
    return false;
  }
}

/** Makes each path a mount of its own, in place, so that it gives no way round a directory's permissions. */
async function bindInPlace(paths: string[], pid: number, run: RunInside): Promise<void> {
  const fds: number[] = [];
  try {
    for (const path of paths) fds.push(openSync(`/proc/${pid}/root${path}`, O_PATH));
    const numbers = fds.map((_, index) => String(index + 3));
    if (fds.length > 0) await run(BIND, numbers, fds);
  } finally {
    for (const fd of fds) closeSync(fd);
  }
}

/** In the mount namespace of the process, with all that is mounted under those paths. */
export async function makeReadOnly(access: Access, pid: number, run: RunInside): Promise<void> {
  const readOnly = realPaths(access.readOnly);
  if (readOnly.length === 0) return;
  const exceptions = realPaths(access.writable).filter((path) =>
    readOnly.some((outer) => isWithin(path, outer)),
  );
  // Innermost first, so that an outer one takes the inner ones along.
  const paths = [...new Set([...readOnly, ...exceptions])].sort((a, b) => b.length - a.length);
  const topMounts = (): Map<string, string[]> =>
    new Map(mountsSeenBy(pid).map(({ path, options }) => [path, options]));
  await bindInPlace(
    paths.filter((path) => path !== '/'),
    pid,
    run,
  );
  const stillWritable = (): [string, string[]][] =>
    [...topMounts()].filter(
      ([mount, options]) =>
        !options.includes('ro') && readOnly.includes(paths.find((path) => isWithin(mount, path)) ?? ''),
    );
  const remounts = stillWritable().flatMap(([mount, options]) => [
    mount,
    ['', ...options.filter((option) => KEPT_OPTIONS.includes(option))].join(),
  ]);
  await run(REMOUNT, remounts, []);
  const mounts = topMounts();
  const failed =
    readOnly.find((path) => !mounts.get(path)?.includes('ro')) ??
    stillWritable().find(([mount]) => canWrite(`/proc/${pid}/root${mount}`))?.[0];
  if (failed) throw new Error(`${failed} could not be made read-only`);
}
