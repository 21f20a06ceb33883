import { statSync, type Stats } from 'node:fs';
import { dirname } from 'node:path';
import { runSystemProgram } from '../../system/system-program.ts';
import { NOBODY } from './accounts.ts';
import { donorsOf, siblingsOf } from './donors.ts';
import { reassignTree, type Ownership } from './file-owners.ts';
import { isIn } from './id-range.ts';
import { shared, taken } from './ownership.ts';
import { isWithin, overlap, realPaths, temporaryDirectories } from './paths.ts';
import { runningUids, type HostVolume, type PodUser, type PodUsers } from './pod-users.ts';
import type { AccountRules } from './user.ts';
import { WORKSPACE_PREFIX } from './workspace.ts';

export interface InheritanceOptions {
  users: PodUsers;
  rules: AccountRules;
  workDirectory: string;
  /** Whether the pod may yet start a container. */
  hasPod: (podUid: string) => boolean;
  /** The host paths of the pods that have no user of their own. */
  pathsOfSharedUsers: () => string[];
}

/** Files on a volume that stay their owner's. */
export interface Withheld {
  path: string;
  uid: number;
}

/** Whether any user can get as far as the path. */
function isReachable(path: string): boolean {
  const parent = dirname(path);
  return parent === path || ((statSync(parent).mode & 0o001) !== 0 && isReachable(parent));
}

/** Resolves to whether the file system's changes are on the medium. Some BusyBoxes lack the option. */
const flush = (path: string): Promise<boolean> =>
  runSystemProgram(['/bin/sh', '-c', 'sync -f "$0" || sync', path]).then(
    () => true,
    () => false,
  );

/**
 * Keeps data usable from one pod to the next, though each has another user. A pod takes over the files that its
 * namespace's ended pods have on its host volumes, and shares those of running ones through the namespace's group.
 */
export class Inheritance {
  readonly #options: InheritanceOptions;
  readonly #operations = new Set<{ path: string; done: Promise<unknown> }>();

  constructor(options: InheritanceOptions) {
    this.#options = options;
  }

  /** Not a part of the system that many use, and no pod's private directory. */
  isData(path: string): boolean {
    const common = [...temporaryDirectories(), ...realPaths([this.#options.workDirectory])];
    return (
      !path.includes(`/${WORKSPACE_PREFIX}`) &&
      !['/proc', '/sys'].some((directory) => isWithin(path, directory)) &&
      !common.some((directory) => isWithin(directory, path)) &&
      isReachable(path)
    );
  }

  /** Call before each start of a container, with those of its volumes that hold data, once they are on record. */
  async receive(heir: PodUser, volumes: HostVolume[]): Promise<Withheld[]> {
    const withheld: Withheld[] = [];
    for (const volume of volumes)
      withheld.push(...(await this.#serially(volume.path, () => this.#receiveVolume(heir, volume))));
    return withheld;
  }

  /** Call when a pod with these host paths has ended: those that run on may need its files. Never rejects. */
  async passOn(paths: string[]): Promise<void> {
    const { users, hasPod } = this.#options;
    for (const heir of users.all.filter(({ podUid }) => hasPod(podUid))) {
      const volumes = heir.volumes.filter(({ path }) => paths.some((other) => overlap(path, other)));
      await this.receive(heir, volumes).catch(() => {});
    }
  }

  /** A large volume holds up only the pods that mount it. */
  #serially<T>(path: string, work: () => Promise<T>): Promise<T> {
    const before = [...this.#operations]
      .filter((operation) => overlap(operation.path, path))
      .map(({ done }) => done);
    const operation = { path, done: Promise.allSettled(before).then(work) };
    this.#operations.add(operation);
    return operation.done.finally(() => this.#operations.delete(operation));
  }

  async #receiveVolume(heir: PodUser, volume: HostVolume): Promise<Withheld[]> {
    const { users, rules, hasPod, pathsOfSharedUsers } = this.#options;
    // Between two of its steps, a pod of plain EXECs may have been taken for ended.
    users.addVolumes(heir, [volume]);
    const running = runningUids();
    const siblings = siblingsOf(heir, volume, users);
    const live = siblings.filter(({ podUid, id }) => hasPod(podUid) || running.has(id));
    const hasSharedUser = realPaths(pathsOfSharedUsers()).some((path) => overlap(path, volume.path));
    const isLive = (uid: number): boolean =>
      isIn(users.range, uid)
        ? live.some(({ id }) => id === uid)
        : // Some daemon or other always runs as nobody.
          hasSharedUser || (uid !== NOBODY && running.has(uid));
    const group = await users.groupOf(heir);
    const sharers = live.flatMap(({ volumes }) => volumes.filter(({ path }) => overlap(path, volume.path)));
    const areReaders = sharers.every(({ readOnly }) => readOnly);
    const change = (stat: Stats): Ownership | undefined => {
      if (volume.readOnly || isLive(stat.uid)) return shared(stat, group, volume.readOnly, users.range);
      if (sharers.length === 0) return taken(stat, heir.id, users.range);
      const { gid, mode } = shared(stat, group, areReaders, users.range) ?? stat;
      return { uid: heir.id, gid, mode };
    };
    const { donors, withheld } = await donorsOf(heir, volume, { users, rules, running });
    let hasChanged = false;
    for (const path of new Set(donors.map((donor) => donor.path))) {
      const uids = new Set(donors.filter((donor) => donor.path === path).map(({ uid }) => uid));
      if (await reassignTree(path, (stat) => (uids.has(stat.uid) ? change(stat) : undefined)))
        hasChanged = true;
    }
    const ended = siblings.filter((sibling) => !live.includes(sibling));
    // If a power cut undid the change, the files would be those of a user that has been forgotten.
    if (ended.length > 0 && (!hasChanged || (await flush(volume.path)))) forgetVolume(ended, volume);
    return withheld.map((uid) => ({ path: volume.path, uid }));
  }
}

function forgetVolume(ended: PodUser[], volume: HostVolume): void {
  const holdsNothing = ({ path, readOnly }: HostVolume): boolean =>
    isWithin(path, volume.path) && (readOnly || !volume.readOnly);
  for (const user of ended) user.volumes = user.volumes.filter((each) => !holdsNothing(each));
}
