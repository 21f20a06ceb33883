import { existsSync } from 'node:fs';
import type { wire } from '../../../src/protocol/envelope.ts';
import { isRoot } from '../system-program.ts';
import { provideHostPath } from '../volumes/host-path.ts';
import { NOBODY } from './accounts.ts';
import { EXEC_WORKLOAD, Inheritance, workloadOf, type InheritanceOptions } from './inheritance.ts';
import { canSetGroups, deviceHas } from './launch-tools.ts';
import type { Setting } from './launcher.ts';
import { realPaths } from './paths.ts';
import {
  PodUsers,
  processesOfUser,
  type HostVolume,
  type PodUser,
  type PodUsersOptions,
} from './pod-users.ts';
import { killAll } from './supervisor.ts';
import { agentsUser, podsUser, type AccountRules, type Asked, type User } from './user.ts';
import type { Workspace } from './workspace.ts';

export type Identity = User & Pick<Setting, 'userName' | 'umask'>;

type IdentitiesOptions = PodUsersOptions & Omit<InheritanceOptions, 'users'> & { rules: AccountRules };

/** Makes the missing ones as a user that outlasts pods, so that a directory on the way serves the next pod too. */
async function hostVolumesOf(
  pod: wire.PodSpec,
  container: wire.ContainerSpec,
  namedUid?: number,
): Promise<HostVolume[]> {
  const volumes: HostVolume[] = [];
  for (const { volume, readOnly = false } of container.mounts) {
    const hostPath = pod.volumes.find(({ name }) => name === volume)?.hostPath;
    if (!hostPath?.path) continue;
    // If this fails, the pod's own user tries next, and reports it.
    if (!existsSync(hostPath.path))
      await provideHostPath(hostPath, { uid: namedUid ?? NOBODY, gid: NOBODY }).catch(() => {});
    volumes.push(...realPaths([hostPath.path]).map((path) => ({ path, readOnly, namedUid })));
  }
  return volumes;
}

/** Says who each process runs as, and sees to it that this user can use the pod's files. */
export class Identities {
  readonly #rules: AccountRules;
  readonly #users: PodUsers;
  readonly #inheritance: Inheritance;

  constructor(options: IdentitiesOptions) {
    this.#rules = options.rules;
    this.#users = new PodUsers(options);
    this.#inheritance = new Inheritance({ ...options, users: this.#users });
  }

  /** Call before each start of the container. Rejects with CannotStart if the owner has not allowed what it names. */
  async ofContainer(
    pod: wire.PodSpec,
    container: wire.ContainerSpec,
    workspace: Workspace,
  ): Promise<Identity> {
    const { uid, gid, privileged, runAsNonRoot } = container;
    const { groups, strictGroups, noAccounts } = pod;
    const asked: Asked = { uid, gid, privileged, runAsNonRoot, groups, strictGroups, noAccounts };
    if (!isRoot()) return agentsUser(asked);
    const own = await this.#users.userOf(pod.uid, workloadOf(pod), workspace.group);
    const user = await podsUser(asked, own.id, this.#rules);
    const volumes = user.uid === own.id ? await hostVolumesOf(pod, container, user.namedUid) : [];
    if (user.uid === own.id) await this.#inheritance.receive(own, volumes);
    this.#users.save();
    const namesAccounts = pod.containers.some(
      (each) => (each.uid ?? each.gid) !== undefined || each.privileged,
    );
    workspace.giveToGroup(own.id, { isClosed: !namesAccounts || (await canSetGroups()) });
    return this.#identityOf(own, user);
  }

  /** For a pod that the gateway runs command by command. */
  async ofExec(podUid: string, hostPaths: string[]): Promise<Identity> {
    if (!isRoot()) return {};
    const own = await this.#users.userOf(podUid, EXEC_WORKLOAD);
    const volumes = realPaths(hostPaths).map((path) => ({ path, readOnly: false }));
    await this.#inheritance.receive(own, volumes);
    try {
      this.#users.save();
    } catch {
      // Such a job stores nothing else, and may be the one that frees the disk.
    }
    return this.#identityOf(own, { uid: own.id, gid: own.id });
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

  async #identityOf({ id, volumes }: PodUser, user: User): Promise<Identity> {
    // The pod's own group opens its workspace, and the other one the files that it shares on host volumes.
    const ours = [
      ...(user.gid === id || user.uid === 0 ? [] : [id]),
      ...(volumes.length > 0 ? [this.#users.volumeGroup] : []),
    ];
    const groups = [...(user.groups ?? []), ...(ours.length > 0 && (await canSetGroups()) ? ours : [])];
    const umask = volumes.some(({ readOnly }) => !readOnly) ? '002' : undefined;
    // An account keeps the device's own files and mounts, which it may be there to change. BusyBox's su needs a name.
    const needsName = user.uid === id || (groups.length > 0 && !(await deviceHas('fullSetpriv')));
    return { ...user, groups, userName: needsName ? `pod-${id}` : undefined, umask };
  }
}
