import { existsSync } from 'node:fs';
import type { wire } from '../../../src/protocol/envelope.ts';
import { isRoot } from '../../system/system-program.ts';
import { provideHostPath } from '../volumes/host-path.ts';
import { NOBODY } from './accounts.ts';
import { isIn } from './id-range.ts';
import { Inheritance, type InheritanceOptions, type Withheld } from './inheritance.ts';
import { canSetGroups, deviceHas } from './launch-tools.ts';
import type { Setting } from './launcher.ts';
import { receiveLeftovers, workloadOf } from './leftovers.ts';
import { realPaths } from './paths.ts';
import {
  PodUsers,
  processesOfUser,
  type HostVolume,
  type PodUser,
  type PodUsersOptions,
} from './pod-users.ts';
import { agentsUser, givenUids, podsUser, type UserRequest, type User } from './user.ts';
import type { Workspace } from './workspace.ts';
import { shellQuote } from '../../../src/formats/shell-quote.ts';
import { killAll } from '../../system/process-table.ts';

export type Identity = User & Pick<Setting, 'userName' | 'umask'>;

type IdentitiesOptions = PodUsersOptions & Omit<InheritanceOptions, 'users'>;

function hostMountsOf(
  pod: wire.PodSpec,
  { mounts = [] }: wire.ContainerSpec.$Properties,
): (wire.Volume.HostPath.$Properties & { path: string; readOnly: boolean })[] {
  return mounts.flatMap(({ volume, readOnly = false }) => {
    const { path, type } = pod.volumes.find(({ name }) => name === volume)?.hostPath ?? {};
    return path ? { path, type, readOnly } : [];
  });
}

/** Says who each process runs as, and sees to it that this user can use the pod's files. */
export class Identities {
  readonly #options: IdentitiesOptions;
  readonly #users: PodUsers;
  readonly #inheritance: Inheritance;

  constructor(options: IdentitiesOptions) {
    this.#options = options;
    this.#users = new PodUsers(options);
    this.#inheritance = new Inheritance({ ...options, users: this.#users });
  }

  /** Call before each start of the container. Rejects with CannotStart if the owner has not allowed what it names. */
  async ofContainer(
    pod: wire.PodSpec,
    container: wire.ContainerSpec,
    workspace: Workspace,
    warn: (message: string) => void,
  ): Promise<Identity> {
    const { uid, gid, privileged, runAsNonRoot } = container;
    const { groups, strictGroups, noAccounts } = pod;
    const asked: UserRequest = { uid, gid, privileged, runAsNonRoot, groups, strictGroups, noAccounts };
    if (!isRoot()) return agentsUser(asked);
    const own = await this.#users.userOf(pod.uid, workloadOf(pod), workspace.group);
    const user = await podsUser(asked, own.id, this.#options.rules);
    const volumes = user.uid === own.id ? await this.#hostVolumesOf(pod, container, user.namedUid) : [];
    const data = await this.#record(own, volumes);
    // Before any file changes: after a power cut the id would go to another pod, and its files with it.
    this.#users.save();
    if (user.uid === own.id) for (const each of await this.#receive(own, data)) warn(this.#explain(each));
    const namesAccounts = pod.containers.some(
      (each) => (each.uid ?? each.gid) !== undefined || each.privileged,
    );
    workspace.giveToGroup(own.id, { isClosed: !namesAccounts || (await canSetGroups()) });
    return this.#identityOf(own, user);
  }

  /** For a pod that the gateway runs command by command. */
  async ofExec({ podUid, namespace, hostPaths }: wire.ExecOrAttachCmd): Promise<Identity> {
    if (!isRoot()) return {};
    const own = await this.#users.userOf(podUid, `${namespace}/`);
    const volumes = realPaths(hostPaths).map((path) => ({ path, readOnly: false }));
    const data = await this.#record(own, volumes);
    // Such a job stores nothing else, and may be the one that frees the disk.
    this.#saveIfPossible();
    await this.#receive(own, data);
    return this.#identityOf(own, { uid: own.id, gid: own.id });
  }

  /** Call for a pod that has no user of its own, so that its namespace's later pods get its data. */
  noteSharedUser(pod: wire.PodSpec): void {
    if (!isRoot()) return;
    for (const container of pod.containers) {
      const written = hostMountsOf(pod, container).flatMap(({ path, readOnly }) => (readOnly ? [] : path));
      const paths = realPaths(written).filter((path) => this.#inheritance.isData(path));
      const uid = container.uid ?? NOBODY;
      if (paths.length === 0) continue;
      this.#users.addSharedUsersVolumes(paths.map((path) => ({ namespace: pod.namespace, path, uid })));
      this.#saveIfPossible();
    }
  }

  /** The pod will start nothing more. */
  retire(podUid: string, hostPaths: string[]): void {
    this.killProcessesOf(podUid);
    void this.#inheritance.passOn(realPaths(hostPaths));
  }

  /** Even those that have left their session and cleared their environment. */
  killProcessesOf(podUid: string): void {
    const own = this.#users.find(podUid);
    if (own) killAll(() => processesOfUser(own.id));
  }

  /** Makes the missing ones as a user that outlasts pods, so that a directory on the way serves the next pod too. */
  async #hostVolumesOf(
    pod: wire.PodSpec,
    container: wire.ContainerSpec,
    namedUid?: number,
  ): Promise<HostVolume[]> {
    const { unclaimedId } = this.#users;
    const mounts = hostMountsOf(pod, container);
    for (const mount of mounts) {
      // If all fail, the pod's own user tries next, and reports it.
      for (const uid of [unclaimedId, ...givenUids(namedUid, this.#options.rules)])
        if (!existsSync(mount.path)) await provideHostPath(mount, { uid, gid: unclaimedId }).catch(() => {});
    }
    return mounts.flatMap(({ path, readOnly }) =>
      realPaths([path]).map((real) => ({ path: real, readOnly, namedUid })),
    );
  }

  /** Resolves to the volumes on which files are passed on. */
  async #record(own: PodUser, volumes: HostVolume[]): Promise<HostVolume[]> {
    const data = volumes.filter(({ path }) => this.#inheritance.isData(path));
    this.#users.addVolumes(own, data);
    if (data.length > 0) await this.#users.groupOf(own);
    return data;
  }

  async #receive(own: PodUser, data: HostVolume[]): Promise<Withheld[]> {
    await receiveLeftovers(own, this.#users, this.#options.hasPod);
    return this.#inheritance.receive(own, data);
  }

  #saveIfPossible(): void {
    try {
      this.#users.save();
    } catch {
      // The disk is full. The next save has it.
    }
  }

  #explain({ path, uid }: Withheld): string {
    const flag = uid === NOBODY ? 'nobody' : uid;
    const allow = isIn(this.#users.range, uid) ? '' : `, or give the agent --allow-user ${flag}`;
    const chown = `find ${shellQuote(path)} -xdev -user ${uid} -exec chown -h ${this.#users.unclaimedId} {} +`;
    return `${path} has files of the user ${uid}, which the pod has not been given. To give them, the device's owner can run "${chown}"${allow}`;
  }

  async #identityOf(own: PodUser, user: User): Promise<Identity> {
    const { id, volumes } = own;
    // The pod's own group opens its workspace, and the other one the files that it shares on host volumes.
    const ours = [
      ...(user.gid === id || user.uid === 0 ? [] : [id]),
      ...(volumes.length > 0 ? [await this.#users.groupOf(own)] : []),
    ];
    const groups = [...(user.groups ?? []), ...(ours.length > 0 && (await canSetGroups()) ? ours : [])];
    const umask = volumes.some(({ readOnly }) => !readOnly) ? '002' : undefined;
    // An account keeps the device's own files and mounts, which it may be there to change. BusyBox's su needs a name.
    const needsName = user.uid === id || (groups.length > 0 && !(await deviceHas('fullSetpriv')));
    return { ...user, groups, userName: needsName ? `pod-${id}` : undefined, umask };
  }
}
