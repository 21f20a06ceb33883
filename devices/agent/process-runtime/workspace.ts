import fs from 'node:fs';
import { join } from 'node:path';
import type { wire } from '../../../src/protocol/envelope.ts';
import { removeTree } from '../volumes/mounts.ts';
import { ProcessVolumes } from './process-volumes.ts';
import type { User } from './user.ts';

const PREFIX = 'motelet-pod-';

/**
 * The files of a pod that its processes use. They lie outside the agent's state, which the pod's user
 * may not enter. Only `work/` and emptyDirs are that user's; the agent writes nowhere that the pod could redirect.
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

  get hostsFile(): string {
    return join(this.#root, 'hosts');
  }

  volumesOf(pod: wire.PodSpec, container: wire.ContainerSpec.$Properties, user: User): ProcessVolumes {
    return new ProcessVolumes(this.#root, pod, container, user);
  }

  remove(): Promise<void> {
    return removeTree(this.#root);
  }
}

export function giveTo(path: string, { uid, gid }: User): void {
  if (uid !== undefined && gid !== undefined) fs.lchownSync(path, uid, gid);
}
