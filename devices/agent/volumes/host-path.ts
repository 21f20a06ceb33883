import { statSync, type Stats } from 'node:fs';
import type { wire } from '../../../src/protocol/envelope.ts';
import { runSystemProgram } from '../../system/system-program.ts';

const KINDS: Record<string, [fits: (stat: Stats) => boolean, name: string]> = {
  Directory: [(stat) => stat.isDirectory(), 'a directory'],
  File: [(stat) => stat.isFile(), 'a file'],
  Socket: [(stat) => stat.isSocket(), 'a socket file'],
  CharDevice: [(stat) => stat.isCharacterDevice(), 'a character device'],
  BlockDevice: [(stat) => stat.isBlockDevice(), 'a block device'],
};

/** Checks the path against its type. One that the type says to create is created by `creator`. */
export async function provideHostPath(
  { path = '', type = '' }: wire.Volume.HostPath.$Properties,
  creator: { uid?: number; gid?: number },
): Promise<string> {
  if (!path.startsWith('/') || path.split('/').includes('..'))
    throw new Error(`the host path "${path}" must be absolute, and without ".."`);
  const find = (): Stats | undefined => statSync(path, { throwIfNoEntry: false });
  // With no type, a container runtime makes a directory.
  if (!find() && (type === '' || type.endsWith('OrCreate')))
    await runSystemProgram(type === 'FileOrCreate' ? ['touch', path] : ['mkdir', '-p', path], creator);
  const stat = find();
  const kind = KINDS[type.replace('OrCreate', '')];
  if (kind && !(stat && kind[0](stat)))
    throw new Error(`hostPath type check failed: ${path} is not ${kind[1]}`);
  return path;
}

/** Lets the group use a persistent volume. Its files are gone through only if its root does not fit yet. */
export async function giveToGroup(path: string, gid: number): Promise<void> {
  const stat = statSync(path);
  if (stat.gid === gid && (stat.mode & 0o2070) === 0o2070) return;
  const script =
    'chgrp -Rh "$1" "$0/." && chmod -R g+rwX "$0/." && find "$0/." -depth -type d -exec chmod g+s {} +';
  await runSystemProgram(['/bin/sh', '-c', script, path, String(gid)]);
}
