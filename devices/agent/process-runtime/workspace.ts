import { execFile } from 'node:child_process';
import fs from 'node:fs';
import { dirname, join, normalize } from 'node:path';
import { promisify } from 'node:util';
import { DEFAULT_PATH } from '../../../src/protocol/vocabulary.ts';
import type { User } from './user.ts';

const PREFIX = 'motelet-pod-';
const MESSAGE_BYTES = 4096;

/**
 * The files of a pod that its processes use. They lie outside the agent's state, which the pod's user
 * may not enter. Only `work/` is that user's; the agent writes nowhere that the pod could redirect.
 */
export class Workspace {
  readonly #root: string;

  /** The one that `link` leads to, if that is still ours. */
  static find(link: string): Workspace | undefined {
    try {
      const root = fs.readlinkSync(link);
      const stat = fs.lstatSync(root);
      return stat.isDirectory() && stat.uid === process.getuid?.() && root.includes(`/${PREFIX}`)
        ? new Workspace(root)
        : undefined;
    } catch {
      return undefined;
    }
  }

  static create(link: string, parent: string): Workspace {
    fs.mkdirSync(parent, { recursive: true, mode: 0o711 });
    const root = fs.mkdtempSync(join(parent, PREFIX));
    fs.rmSync(link, { force: true });
    fs.symlinkSync(root, link);
    fs.chmodSync(root, 0o711);
    return new Workspace(root);
  }

  private constructor(root: string) {
    this.#root = root;
  }

  /** The pod's containers share it, if they run as one user. */
  workingDirectory(user: User): string {
    const directory = join(this.#root, user.uid === undefined ? 'work' : `work-${user.uid}`);
    fs.mkdirSync(directory, { recursive: true, mode: 0o700 });
    giveTo(directory, user);
    return directory;
  }

  /** An empty file for the container's termination message. */
  messageFile(container: string, user: User): string {
    const file = join(this.#root, `${container}.message`);
    fs.rmSync(file, { force: true });
    fs.writeFileSync(file, '', { mode: 0o600 });
    giveTo(file, user);
    return file;
  }

  /** Replaces each file atomically, and returns the directory that stands for the container's root. */
  writeFiles(container: string, files: Record<string, Uint8Array>, user: User): string {
    const root = join(this.#root, `${container}.volumes`);
    for (const [path, content] of Object.entries(files)) {
      const file = join(root, normalize(`/${path}`));
      fs.mkdirSync(dirname(file), { recursive: true });
      for (let directory = dirname(file); directory !== this.#root; directory = dirname(directory))
        fs.chmodSync(directory, 0o755);
      fs.rmSync(`${file}.new`, { force: true });
      fs.writeFileSync(`${file}.new`, content, { mode: 0o400 });
      giveTo(`${file}.new`, user);
      fs.renameSync(`${file}.new`, file);
    }
    return root;
  }

  /** With rm, which unlike fs.rm cannot be led elsewhere by a link that is swapped in meanwhile. */
  async remove(): Promise<void> {
    const script = 'rm -rf "$0" 2>/dev/null || { chmod -R u+rwX "$0"; rm -rf "$0"; }';
    await promisify(execFile)('/bin/sh', ['-c', script, this.#root], { env: { PATH: DEFAULT_PATH } });
  }
}

export function giveTo(path: string, { uid, gid }: User): void {
  if (uid !== undefined && gid !== undefined) fs.lchownSync(path, uid, gid);
}

/** The pod names the path, so only a plain file that its own user wrote since `since` is read. */
export function readTerminationMessage(
  path: string,
  { uid = process.getuid?.() }: User,
  since: number,
): string | undefined {
  let file: number | undefined;
  try {
    if (!fs.lstatSync(path).isFile()) return undefined;
    file = fs.openSync(path, fs.constants.O_RDONLY | fs.constants.O_NOFOLLOW | fs.constants.O_NONBLOCK);
    const stat = fs.fstatSync(file);
    if (!stat.isFile() || stat.uid !== uid || stat.mtimeMs < since - 1000) return undefined;
    const bytes = Buffer.alloc(Math.min(stat.size, MESSAGE_BYTES));
    return (
      bytes.toString('utf8', 0, fs.readSync(file, bytes, { position: stat.size - bytes.length })) || undefined
    );
  } catch {
    return undefined;
  } finally {
    if (file !== undefined) fs.closeSync(file);
  }
}
