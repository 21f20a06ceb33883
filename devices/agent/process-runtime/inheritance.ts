import { statSync, type Stats } from 'node:fs';
import { dirname } from 'node:path';
import type { wire } from '../../../src/protocol/envelope.ts';
import { NOBODY } from './accounts.ts';
import { reassignTree, type Ownership } from './file-owners.ts';
import { isIn } from './id-range.ts';
import { entriesOf, isWithin, overlap, realPaths, temporaryDirectories } from './paths.ts';
import { runningUids, type HostVolume, type PodUser, type PodUsers } from './pod-users.ts';
import { WORKSPACE_PREFIX } from './workspace.ts';

/** What controllers append to a name: a template's hash, a CronJob's minute, five random letters. */
const GENERATED_SUFFIXES = /(-[bcdfghjklmnpqrstvwxz2456789]{5,10}|-\d{8,})+$/;
const SET_GID = 0o2000;

/** The workload of all pods that arrive as plain EXECs. Like each that ends in "/", it mixes unrelated jobs. */
export const EXEC_WORKLOAD = '/';

export function workloadOf({ namespace, name, onceByName }: wire.PodSpec): string {
  return `${namespace}/${onceByName ? '' : name.replace(GENERATED_SUFFIXES, '')}`;
}

export interface InheritanceOptions {
  users: PodUsers;
  workDirectory: string;
  /** Whether the pod may yet start a container. */
  isHeld: (podUid: string) => boolean;
  /** The host paths of the pods that have no user of their own. */
  pathsOfSharedUsers: () => string[];
}

/** Whether any user can get as far as the path. */
function isReachable(path: string): boolean {
  const parent = dirname(path);
  return parent === path || ((statSync(parent).mode & 0o001) !== 0 && isReachable(parent));
}

/**
 * Keeps data usable from one pod to the next, though each has another user. A pod takes over the files that
 * ended pods have on its host volumes, and shares those of running pods through a group.
 */
export class Inheritance {
  readonly #options: InheritanceOptions;
  #latest: Promise<unknown> = Promise.resolve();

  constructor(options: InheritanceOptions) {
    this.#options = options;
  }

  /** Call before each start of a container, with its volumes. */
  async receive(heir: PodUser, volumes: HostVolume[]): Promise<void> {
    const data = volumes.filter(({ path }) => this.#isData(path));
    const isNew = (volume: HostVolume): boolean =>
      !heir.volumes.some(({ path, readOnly }) => path === volume.path && readOnly === volume.readOnly);
    heir.volumes.push(...data.filter(isNew));
    await this.#receiveTemporaryFiles(heir);
    if (data.length > 0) await this.#inTurn(() => this.#receiveVolumes(heir, data));
  }

  /** Call when a pod with these host paths has ended: those that run on may need its files. Never rejects. */
  async passOn(paths: string[]): Promise<void> {
    const { users, isHeld } = this.#options;
    for (const heir of users.all.filter(({ podUid }) => isHeld(podUid))) {
      const volumes = heir.volumes.filter(({ path }) => paths.some((other) => overlap(path, other)));
      if (volumes.length > 0) await this.#inTurn(() => this.#receiveVolumes(heir, volumes)).catch(() => {});
    }
  }

  #inTurn(work: () => Promise<void>): Promise<void> {
    const done = this.#latest.then(work, work);
    this.#latest = done;
    return done;
  }

  /** Not a part of the system that many use, and no pod's private directory. */
  #isData(path: string): boolean {
    const common = [...temporaryDirectories(), ...realPaths([this.#options.workDirectory])];
    return (
      !path.includes(`/${WORKSPACE_PREFIX}`) &&
      !['/proc', '/sys'].some((directory) => isWithin(path, directory)) &&
      !common.some((directory) => isWithin(directory, path)) &&
      isReachable(path)
    );
  }

  /** A file that one pod has left in /tmp would keep its successor from using that name. */
  async #receiveTemporaryFiles(heir: PodUser): Promise<void> {
    const { users, isHeld } = this.#options;
    const earlier = users.all.filter(
      (user) => user !== heir && user.workload === heir.workload && !isHeld(user.podUid),
    );
    if (earlier.length === 0) return;
    const isInherited = ({ mode }: Stats): boolean => !heir.workload.endsWith('/') || (mode & 0o004) !== 0;
    const left = temporaryDirectories()
      .flatMap(entriesOf)
      .filter(({ stat }) => earlier.some(({ id }) => id === stat.uid) && isInherited(stat));
    const running = left.length > 0 ? runningUids() : undefined;
    for (const { path, stat: top } of left.filter(({ stat }) => !running?.has(stat.uid))) {
      await reassignTree(path, (stat) =>
        stat.uid === top.uid && isInherited(stat) ? this.#taken(stat, heir) : undefined,
      );
    }
  }

  async #receiveVolumes(heir: PodUser, volumes: HostVolume[]): Promise<void> {
    const { users, isHeld } = this.#options;
    const running = runningUids();
    const isLive = ({ podUid, id }: PodUser): boolean => isHeld(podUid) || running.has(id);
    for (const volume of volumes) {
      const others = users.all.filter(
        (user) => user !== heir && user.volumes.some(({ path }) => overlap(path, volume.path)),
      );
      const sharers = others
        .filter(isLive)
        .flatMap((user) => user.volumes.filter(({ path }) => overlap(path, volume.path)));
      const ofSharers = { readOnly: sharers.every(({ readOnly }) => readOnly) };
      const change = (stat: Stats, isOwnerLive: boolean): Ownership | undefined => {
        if (isOwnerLive || volume.readOnly) return this.#shared(stat, volume);
        const shared = sharers.length > 0 ? this.#shared(stat, ofSharers) : undefined;
        return shared ? { ...shared, uid: heir.id } : this.#taken(stat, heir);
      };
      await this.#receiveFromOutsiders(volume, running, change);
      for (const other of others) {
        // Only where both have mounted it, or a mount would be a way to any file of the other's.
        for (const { path } of other.volumes.filter((each) => overlap(each.path, volume.path))) {
          const common = isWithin(path, volume.path) ? path : volume.path;
          await reassignTree(common, (stat) =>
            stat.uid === other.id ? change(stat, isLive(other)) : undefined,
          );
        }
        if (isLive(other)) continue;
        const holdsNothing = ({ path, readOnly }: HostVolume): boolean =>
          readOnly || (!volume.readOnly && isWithin(path, volume.path));
        other.volumes = other.volumes.filter((each) => !holdsNothing(each));
      }
    }
  }

  /** From `nobody`, from the uid that the container names, and from pods of which there is no record. */
  async #receiveFromOutsiders(
    { path, namedUid }: HostVolume,
    running: Set<number | undefined>,
    change: (stat: Stats, isOwnerLive: boolean) => Ownership | undefined,
  ): Promise<void> {
    const { users, pathsOfSharedUsers } = this.#options;
    const isOutsider = ({ uid }: Stats): boolean =>
      uid === NOBODY || uid === namedUid || users.isForeign(uid);
    const top = statSync(path, { throwIfNoEntry: false });
    if (!top || !(isOutsider(top) || entriesOf(path).some(({ stat }) => isOutsider(stat)))) return;
    const isMounted = realPaths(pathsOfSharedUsers()).some((other) => overlap(path, other));
    // Some daemon or other always runs as nobody.
    const isLive = (uid: number): boolean => isMounted || (uid !== NOBODY && running.has(uid));
    await reassignTree(path, (stat) => (isOutsider(stat) ? change(stat, isLive(stat.uid)) : undefined));
  }

  /** The group gets what the owner has. A group that someone has chosen, as with fsGroup, stays. */
  #shared(stat: Stats, { readOnly }: { readOnly: boolean }): Ownership | undefined {
    const { uid, gid, mode } = stat;
    const needed = (mode >> 6) & (readOnly ? 0o5 : 0o7);
    if (readOnly && (mode & needed) === needed) return undefined;
    return {
      uid,
      gid: this.#isChosenGroup(stat) ? gid : this.#options.users.volumeGroup,
      mode: mode | (needed << 3) | (stat.isDirectory() ? SET_GID : 0),
    };
  }

  /** What was opened to the group for sharing is closed again, since some programs insist on private files. */
  #taken(stat: Stats, { id }: PodUser): Ownership {
    const { gid, mode } = stat;
    const unshared = (mode & ~(SET_GID | 0o070)) | ((mode & 0o007) << 3);
    return {
      uid: id,
      gid: this.#isChosenGroup(stat) ? gid : id,
      mode: gid === this.#options.users.volumeGroup ? unshared : mode,
    };
  }

  #isChosenGroup({ gid }: Stats): boolean {
    return gid !== 0 && gid !== NOBODY && !isIn(this.#options.users.range, gid);
  }
}
