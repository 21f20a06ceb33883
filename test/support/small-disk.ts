import { execFileSync } from 'node:child_process';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { MissingProgramError } from '../../src/dev/binaries.ts';
import { sharedDirectory } from './processes.ts';
import type { Context } from './suite.ts';

/** A small file system of the test's own, which it can leave without a byte or an inode. */
export function fillableDisk({ defer }: Context) {
  const path = sharedDirectory();
  try {
    execFileSync('mount', ['-t', 'tmpfs', '-o', 'size=1m,nr_inodes=200', 'motelet-test', path]);
  } catch {
    throw new MissingProgramError('it takes the permission to mount a tmpfs');
  }
  defer(() => execFileSync('umount', ['-l', path]));
  const fillers = Array.from({ length: 200 }, (_, at) => join(path, `filler-${at}`));
  return {
    path,
    fill() {
      assert.throws(() => fillers.forEach((file) => writeFileSync(file, Buffer.alloc(8192))), /ENOSPC/);
      assert.throws(() => fillers.forEach((file) => writeFileSync(file, '', { flag: 'a' })), /ENOSPC/);
    },
    free: () => fillers.forEach((file) => rmSync(file, { force: true })),
  };
}
