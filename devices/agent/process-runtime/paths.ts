import { realpathSync } from 'node:fs';
import { join } from 'node:path';

/** Where anyone may leave a file. */
const TEMPORARY_DIRECTORIES = ['/tmp', '/var/tmp', '/dev/shm', '/run/lock'];

/** Whether the path is the directory, or lies in it. */
export const isWithin = (path: string, directory: string): boolean =>
  join(path, '/').startsWith(join(directory, '/'));

export const overlap = (one: string, other: string): boolean => isWithin(one, other) || isWithin(other, one);

/** Without links, and without those that do not exist. */
export function realPaths(paths: string[]): string[] {
  return paths.flatMap((path) => {
    try {
      return realpathSync.native(path);
    } catch {
      return [];
    }
  });
}

export const temporaryDirectories = (): string[] => [...new Set(realPaths(TEMPORARY_DIRECTORIES))];
