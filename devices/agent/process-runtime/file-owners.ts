import fs from 'node:fs';
import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import { O_PATH } from '../volumes/sub-path.ts';

const BATCH_SIZE = 100;
const MAX_DEPTH = 200;
/** It has gone, or its file system has no owners to change. The pod meets what is there. */
const HARMLESS_ERRORS = ['ENOENT', 'EPERM', 'EROFS', 'EACCES', 'ENOTSUP', 'ESTALE'];

export interface Ownership {
  uid: number;
  gid: number;
  mode: number;
}

/** What a file is to have, or undefined to leave it. */
export type Reassign = (stat: fs.Stats) => Ownership | undefined;

/** Names are read as latin1, which keeps every byte. */
const bytesOf = (path: string): Buffer => Buffer.from(path, 'latin1');

/** The directory's entries, with pauses in which the agent does its other work. */
async function* namesIn(directory: string): AsyncGenerator<string> {
  for (const [index, name] of (await fs.promises.readdir(directory, 'latin1')).entries()) {
    if ((index + 1) % BATCH_SIZE === 0) await yieldToEventLoop();
    yield name;
  }
}

/** None for what is no directory. */
export async function* entriesOf(directory: string): AsyncGenerator<{ path: string; stat: fs.Stats }> {
  try {
    for await (const name of namesIn(directory)) {
      const path = Buffer.concat([Buffer.from(directory), bytesOf(`/${name}`)]);
      const stat = fs.lstatSync(path, { throwIfNoEntry: false });
      if (stat) yield { path: path.toString(), stat };
    }
  } catch {
    // It has gone, or cannot be listed.
  }
}

/** At no step does anyone have more than the old ownership or the new one gives. */
function apply(file: string, stat: fs.Stats, wanted: Ownership): void {
  // A program must not come to run as its new owner.
  const mode = wanted.mode & (stat.isDirectory() ? 0o7777 : 0o777);
  const between = stat.mode & mode;
  const hasMode = !stat.isSymbolicLink();
  if (hasMode && between !== (stat.mode & 0o7777)) fs.chmodSync(file, between);
  if (wanted.uid !== stat.uid || wanted.gid !== stat.gid) fs.chownSync(file, wanted.uid, wanted.gid);
  if (hasMode && mode !== between) fs.chmodSync(file, mode);
}

/** Counts the names of files that have several. */
class HardLinks {
  readonly #names = new Map<string, Set<string>>();

  /** Whether this was the last of the file's names. Renaming one changes its ctime, and so starts the count again. */
  areAllSeen({ ino, ctimeMs, nlink }: fs.Stats, name: string): boolean {
    const key = `${ino} ${ctimeMs}`;
    const names = (this.#names.get(key) ?? new Set()).add(name);
    if (names.size < nlink) this.#names.set(key, names);
    else this.#names.delete(key);
    return names.size >= nlink;
  }
}

/**
 * Changes owners in a tree, on one file system, while pods may be writing to it. Each file is judged and changed
 * through one descriptor, so a link that is swapped in meanwhile leads nowhere. A file that also has a name outside
 * the tree is left. A directory changes after its entries, so work that is cut short can be seen from the top.
 * `root` has no links. Resolves to whether it changed any file.
 */
export async function reassignTree(root: string, reassign: Reassign): Promise<boolean> {
  const links = new HardLinks();
  let device: number | undefined;
  let hasChanged = false;

  function change(file: string, stat: fs.Stats, name: string): void {
    const wanted = reassign(stat);
    if (!wanted) return;
    if (!stat.isDirectory() && !(links.areAllSeen(stat, name) && isStillNamed(file))) return;
    apply(file, stat, wanted);
    hasChanged = true;
  }

  async function visit(path: Buffer, name: string, depth: number): Promise<void> {
    let fd: number | undefined;
    try {
      fd = fs.openSync(path, O_PATH | fs.constants.O_NOFOLLOW);
      const file = `/proc/self/fd/${fd}`;
      const stat = fs.fstatSync(fd);
      device ??= stat.dev;
      if (stat.dev !== device || (depth === 0 && fs.readlinkSync(file) !== root)) return;
      if (!stat.isDirectory()) return change(file, stat, name);
      if (depth < MAX_DEPTH)
        for await (const entry of namesIn(file))
          await visit(bytesOf(`${file}/${entry}`), `${stat.ino}/${entry}`, depth + 1);
      change(file, fs.fstatSync(fd), name);
    } catch (error) {
      if (!HARMLESS_ERRORS.includes((error as NodeJS.ErrnoException).code ?? '')) throw error;
    } finally {
      if (fd !== undefined) fs.closeSync(fd);
    }
  }

  await visit(Buffer.from(root), '', 0);
  return hasChanged;
}

/** A name that is removed once the file is open would make the one outside the tree look like its only one. */
const isStillNamed = (file: string): boolean => !fs.readlinkSync(file).endsWith(' (deleted)');
