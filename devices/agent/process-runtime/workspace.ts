import fs from 'node:fs';
import { basename, join } from 'node:path';
import type { wire } from '../../../src/protocol/envelope.ts';
import { removeTree } from '../volumes/mounts.ts';
import { ProcessVolumes, type Provision } from './process-volumes.ts';
import type { User } from './user.ts';

export const WORKSPACE_PREFIX = 'motelet-pod-';
/** An earlier agent made those without the version, for pods that have no user of their own. */
const PREFIX = `${WORKSPACE_PREFIX}v2-`;
/** Only this part is closed to other users. After a rollback the earlier agent can then start the pod beside it, as `nobody`. */
const OWN = 'own';

/**
 * The files of a pod that its processes use. They lie outside the agent's state, which the pod's user
 * may not enter. Only `work/`, `tmp/` and emptyDirs are that user's; the agent writes nowhere that the pod could redirect.
 */
export class Workspace {
  readonly root: string;
  readonly #outer: string;

  /** The one that `link` leads to, if that is still ours. */
  static find(link: string): Workspace | undefined {
    try {
      const outer = fs.readlinkSync(link);
      const workspace = new Workspace(outer);
      const isOurs = [outer, workspace.root]
        .map((path) => fs.lstatSync(path))
        .every((stat) => stat.isDirectory() && stat.uid === process.getuid?.());
      return isOurs && outer.includes(`/${WORKSPACE_PREFIX}`) ? workspace : undefined;
    } catch {
      return undefined;
    }
  }

  /** Whether the pod began under an agent that neither confined pods nor gave them users. It goes on as it began. */
  static isFirstVersion(link: string): boolean {
    return (
      fs.lstatSync(link, { throwIfNoEntry: false }) !== undefined &&
      !basename(fs.readlinkSync(link)).startsWith(PREFIX)
    );
  }

  static create(link: string, parent: string): Workspace {
    fs.mkdirSync(parent, { recursive: true, mode: 0o711 });
    const outer = fs.mkdtempSync(join(parent, Workspace.isFirstVersion(link) ? WORKSPACE_PREFIX : PREFIX));
    fs.rmSync(link, { force: true });
    fs.symlinkSync(outer, link);
    const workspace = new Workspace(outer);
    fs.mkdirSync(workspace.root, { recursive: true });
    for (const path of [outer, workspace.root]) fs.chmodSync(path, 0o711);
    return workspace;
  }

  private constructor(outer: string) {
    this.#outer = outer;
    this.root = basename(outer).startsWith(PREFIX) ? join(outer, OWN) : outer;
  }

  get group(): number {
    return fs.statSync(this.root).gid;
  }

  /** With `isClosed`, no user but those in the group can enter it. */
  giveToGroup(gid: number, { isClosed }: { isClosed: boolean }): void {
    fs.chownSync(this.root, -1, gid);
    fs.chmodSync(this.root, isClosed ? 0o710 : 0o711);
  }

  /** The pod's containers share it, if they run as one user. */
  privateDirectory(name: 'work' | 'tmp', user: User): string {
    const directory = join(this.root, user.uid === undefined ? name : `${name}-${user.uid}`);
    fs.mkdirSync(directory, { recursive: true, mode: 0o700 });
    giveTo(directory, user);
    return directory;
  }

  /** An empty file for the container's termination message. */
  messageFile(container: string, user: User): string {
    const file = join(this.root, `${container}.message`);
    fs.rmSync(file, { force: true });
    fs.writeFileSync(file, '', { mode: 0o600 });
    giveTo(file, user);
    return file;
  }

  get hostsFile(): string {
    return join(this.root, 'hosts');
  }

  volumesOf(
    pod: wire.PodSpec,
    container: wire.ContainerSpec.$Properties,
    user: User & Provision,
  ): ProcessVolumes {
    return new ProcessVolumes(this.root, pod, container, user);
  }

  remove(): Promise<void> {
    return removeTree(this.#outer);
  }
}

export function giveTo(path: string, { uid, gid }: User): void {
  if (uid !== undefined && gid !== undefined) fs.lchownSync(path, uid, gid);
}
