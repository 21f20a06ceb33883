import { randomInt } from 'node:crypto';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { writeDurably } from '../../state/durable-file.ts';
import type { RunDirectories } from '../pods/run-directories.ts';
import { readProcessOwners } from '../../system/process-table.ts';
import { readSystemFile } from '../../system/system-info.ts';
import { runSystemProgram } from '../../system/system-program.ts';
import { localAccount } from './accounts.ts';
import { entriesOf } from './file-owners.ts';
import { isIn, podIdRange, type IdRange } from './id-range.ts';
import { temporaryDirectories } from './paths.ts';

/** The agent is not told when a pod of plain EXECs is over, so this many of the latest keep their users. */
const KEPT_RECORDS = 64;

export interface HostVolume {
  /** Without links. */
  path: string;
  readOnly: boolean;
  /** The uid that its container names, if that is no account. */
  namedUid?: number;
}

export interface PodUser {
  podUid: string;
  /** Its uid, and its gid. */
  id: number;
  /** `<namespace>/<stem>`: the same for a pod and the one that replaces it. */
  workload: string;
  /** Those on which it may have files. */
  volumes: HostVolume[];
}

/** Where a pod that had no user of its own has written, and as whom. */
export interface SharedUsersVolume {
  namespace: string;
  path: string;
  uid: number;
}

/** `<state>/users.json`. */
interface Stored {
  version: 1;
  /** Ids are issued in sequence from this place in the range. It is random, so that a lost file repeats none. */
  offset: number;
  issued: number;
  users: PodUser[];
  /** Through which a namespace's pods share host volumes. */
  groups: { namespace: string; id: number }[];
  sharedUsersVolumes: SharedUsersVolume[];
}

export const namespaceOf = ({ workload }: PodUser): string => workload.slice(0, workload.indexOf('/'));

function addNew<T>(list: T[], items: T[]): void {
  for (const item of items)
    if (!list.some((known) => JSON.stringify(known) === JSON.stringify(item))) list.push(item);
}

export const processesOfUser = (id: number): { pid: number }[] =>
  readProcessOwners().filter(({ uid }) => uid === id);

export const runningUids = (): Set<number> => new Set(readProcessOwners().map(({ uid }) => uid));

export interface PodUsersOptions {
  stateDirectory: string;
  workDirectory: string;
  runs: Pick<RunDirectories, 'ofPod'>;
  range?: IdRange;
}

/** Gives each pod of a root agent a user of its own, and remembers it for as long as the pod or its files are known. */
export class PodUsers {
  readonly range: IdRange;
  readonly #options: PodUsersOptions;
  readonly #file: string;
  readonly #stored: Stored;
  #saved: string;
  #issuing: Promise<unknown> = Promise.resolve();

  constructor(options: PodUsersOptions) {
    this.#options = options;
    this.range = options.range ?? podIdRange();
    this.#file = join(options.stateDirectory, 'users.json');
    this.#saved = readSystemFile(this.#file);
    const empty = { offset: randomInt(this.#size), issued: 0, users: [], groups: [], sharedUsersVolumes: [] };
    this.#stored = { version: 1, ...empty, ...parse(this.#saved) };
  }

  get all(): readonly PodUser[] {
    return this.#stored.users;
  }

  get sharedUsersVolumes(): readonly SharedUsersVolume[] {
    return this.#stored.sharedUsersVolumes;
  }

  /** No process has it. Its files go to the first pod that mounts them. */
  get unclaimedId(): number {
    return this.range.first;
  }

  find(podUid: string): PodUser | undefined {
    return this.all.find((user) => user.podUid === podUid);
  }

  /** A pod's id that this record never issued: it has been lost, or the disk comes from another device. */
  isForeign(id: number): boolean {
    const { offset, issued } = this.#stored;
    const serial = (id - this.range.first - 1 - offset + this.#size) % this.#size;
    return isIn(this.range, id) && serial >= issued && !this.all.some((user) => user.id === id);
  }

  /** The same for every call. `earlierId` is taken if the pod's files show that it has had one. Call `save` before using it. */
  userOf(podUid: string, workload: string, earlierId?: number): Promise<PodUser> {
    return this.#serially(async () => {
      const known = this.find(podUid);
      if (known) return known;
      const running = runningUids();
      await this.#forgetUnused(running);
      const hasHadOne = earlierId !== undefined && isIn(this.range, earlierId);
      const user = { podUid, id: hasHadOne ? earlierId : await this.#freeId(running), workload, volumes: [] };
      this.#stored.users.push(user);
      return user;
    });
  }

  /** The group of the pod's namespace. Call `save` before using it. */
  groupOf(user: PodUser): Promise<number> {
    const namespace = namespaceOf(user);
    return this.#serially(async () => {
      const known = this.#stored.groups.find((group) => group.namespace === namespace);
      const group = known ?? { namespace, id: await this.#freeId(runningUids()) };
      if (!known) this.#stored.groups.push(group);
      return group.id;
    });
  }

  addVolumes(user: PodUser, volumes: HostVolume[]): void {
    addNew(user.volumes, volumes);
  }

  addSharedUsersVolumes(volumes: SharedUsersVolume[]): void {
    addNew(this.#stored.sharedUsersVolumes, volumes);
  }

  /** Throws if the disk will not take it. */
  save(): void {
    const text = JSON.stringify(this.#stored);
    if (text !== this.#saved) writeDurably(this.#file, text);
    this.#saved = text;
  }

  get #size(): number {
    return this.range.end - this.range.first - 1;
  }

  #serially<T>(issue: () => Promise<T>): Promise<T> {
    const issued = this.#issuing.then(issue, issue);
    this.#issuing = issued;
    return issued;
  }

  async #forgetUnused(running: Set<number>): Promise<void> {
    const older = this.all.slice(0, -KEPT_RECORDS).filter(({ volumes }) => volumes.length === 0);
    if (older.length === 0) return;
    const inUse = new Set(running);
    for (const directory of temporaryDirectories())
      for await (const { stat } of entriesOf(directory)) inUse.add(stat.uid);
    const unused = older.filter(
      ({ id, podUid }) => !inUse.has(id) && !existsSync(this.#options.runs.ofPod(podUid)),
    );
    this.#stored.users = this.all.filter((user) => !unused.includes(user));
  }

  async #freeId(running: Set<number>): Promise<number> {
    for (let tries = 0; tries < this.#size; tries++) {
      const serial = this.#stored.issued++;
      const id = this.range.first + 1 + ((this.#stored.offset + serial) % this.#size);
      const isTaken =
        running.has(id) ||
        [...this.all, ...this.#stored.groups].some((holder) => holder.id === id) ||
        (localAccount('passwd', id) ?? localAccount('group', id));
      if (!isTaken && (serial < this.#size || !(await this.#ownsFiles(id)))) return id;
    }
    throw new Error(
      `no user is free for the pod: all from ${this.range.first} to ${this.range.end - 1} are in use`,
    );
  }

  /** Only once the range has been gone through, since it searches the disk. */
  #ownsFiles(id: number): Promise<boolean> {
    const places = [this.#options.workDirectory, ...temporaryDirectories(), '/'];
    const script =
      'for place; do [ -z "$(find "$place" -xdev -user "$0" 2>/dev/null | head -n 1)" ] || exit; done';
    return runSystemProgram(['/bin/sh', '-c', script, String(id), ...places]).then(
      () => false,
      () => true,
    );
  }
}

function parse(text: string): Stored | undefined {
  try {
    const stored = JSON.parse(text) as Stored;
    return stored.version === 1 && Array.isArray(stored.users) ? stored : undefined;
  } catch {
    return undefined;
  }
}
