import fs from 'node:fs';
import { join } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { O_PATH } from '../volumes/sub-path.ts';

const ENTRIES_PER_TURN = 200;
const MAX_DEPTH = 200;

export interface Ownership {
  uid: number;
  gid: number;
  mode: number;
}

/** What a file is to have, or undefined to leave it. */
export type Reassign = (stat: fs.Stats) => Ownership | undefined;

function apply(file: string, stat: fs.Stats, wanted: Ownership | undefined): void {
  if (!wanted) return;
  // A program must not come to run as its new owner.
  const mode = wanted.mode & (stat.isDirectory() ? 0o7777 : 0o777);
  if (wanted.uid !== stat.uid || wanted.gid !== stat.gid) fs.chownSync(file, wanted.uid, wanted.gid);
  if (!stat.isSymbolicLink() && mode !== (stat.mode & 0o7777)) fs.chmodSync(file, mode);
}

/**
 * Changes owners in a tree, on one file system, while pods may be writing to it. Each file is judged and
 * changed through one descriptor, so a link that is swapped in meanwhile leads nowhere. `root` has no links.
 */
export async function reassignTree(root: string, reassign: Reassign): Promise<void> {
  let device: number | undefined;
  let visited = 0;
  async function visit(path: Buffer, depth: number): Promise<void> {
    if (++visited % ENTRIES_PER_TURN === 0) await nextTurn();
    let fd: number | undefined;
    try {
      fd = fs.openSync(path, O_PATH | fs.constants.O_NOFOLLOW);
      const file = `/proc/self/fd/${fd}`;
      const stat = fs.fstatSync(fd);
      device ??= stat.dev;
      if (stat.dev !== device || (depth === 0 && fs.readlinkSync(file) !== root)) return;
      apply(file, stat, reassign(stat));
      if (!stat.isDirectory() || depth === MAX_DEPTH) return;
      for (const name of fs.readdirSync(file, 'buffer'))
        await visit(Buffer.concat([Buffer.from(join(file, '/')), name]), depth + 1);
    } catch (error) {
      // It has gone, or its file system has no owners to change. The pod meets what is there.
      if (
        !['ENOENT', 'EPERM', 'EROFS', 'EACCES', 'ENOTSUP'].includes(
          (error as NodeJS.ErrnoException).code ?? '',
        )
      )
        throw error;
    } finally {
      if (fd !== undefined) fs.closeSync(fd);
    }
  }
  await visit(Buffer.from(root), 0);
}
