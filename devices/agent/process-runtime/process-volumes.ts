import fs from 'node:fs';
import { dirname, join, normalize } from 'node:path';
import type { wire } from '../../../src/protocol/envelope.ts';
import { CannotStart } from '../pods/runtime.ts';
import { runSystemProgram } from '../../system/system-program.ts';
import type { Ownership } from '../volumes/file-volume.ts';
import { copySubPath } from '../volumes/sub-path-copy.ts';
import { partsOf, realPathWithin } from '../volumes/sub-path.ts';
import { provideVolumes, refreshVolumes, type VolumePlace } from '../volumes/volume.ts';
import type { Access } from './read-only.ts';
import type { User } from './user.ts';

export interface Provision {
  /** Set where no mount makes its ConfigMaps and Secrets read-only, so that their modes must. */
  files?: 'protected';
  /** For its emptyDirs. */
  fsGroup?: number;
  /** Whether the agent may also give a PersistentVolume to that group. */
  mayRegroup?: boolean;
}

/** The device's other users may be able to reach these files, as they cannot a container's. */
function ownershipOfFiles({ uid, gid }: User, isSecret: boolean, files: Provision['files']): Ownership {
  const mode = (asked: number): number => (isSecret ? (asked & 0o700) | 0o400 : asked);
  if (!files) return { uid, gid, mode };
  // They stay the agent's, and the group reads them in the owner's place.
  const ofGroup = (asked: number): number => (uid === undefined ? 0 : (mode(asked) & 0o700) >> 3);
  return { gid, mode: (asked) => (mode(asked) | ofGroup(asked)) & 0o555 };
}

/** The volumes of one process. A tree of links stands for a container's root. */
export class ProcessVolumes {
  readonly #workspace: string;
  readonly #containerNames: string[];
  readonly #links: string;
  readonly #mounts: wire.Mount.$Properties[];
  readonly #volumes: wire.Volume.$Properties[];
  readonly #place: VolumePlace;

  constructor(
    workspace: string,
    pod: wire.PodSpec,
    container: wire.ContainerSpec.$Properties,
    { uid, gid, files, fsGroup, mayRegroup }: User & Provision,
  ) {
    const { name, mounts = [] } = container;
    const isOneUser = pod.containers.every(
      (each) => each.uid === container.uid && each.privileged === container.privileged,
    );
    const mode = isOneUser ? 0o700 : 0o777;
    this.#workspace = workspace;
    this.#containerNames = pod.containers.map((each) => each.name ?? '');
    this.#links = join(workspace, `${name}.volumes`);
    this.#mounts = mounts;
    this.#volumes = pod.volumes.filter((volume) => mounts.some((mount) => mount.volume === volume.name));
    this.#place = {
      emptyDirs: {
        directory: join(workspace, 'shared'),
        uid,
        gid: fsGroup ?? gid,
        mode: fsGroup === undefined ? mode : mode | 0o2070,
      },
      files: {
        directory: join(workspace, `${name}.files`),
        ownership: (isSecret) => ownershipOfFiles({ uid, gid }, isSecret, files),
        secretsInMemory: false,
      },
      creator: { uid, gid },
      fsGroup: mayRegroup ? fsGroup : undefined,
    };
  }

  /** Resolves to the root of the tree, if it has mounts, and to what the process may do at the ends of the links. */
  async provide(): Promise<Access & { root: string | undefined }> {
    const paths = await provideVolumes(this.#volumes, this.#place);
    const access: Access = { readOnly: [], writable: [] };
    fs.rmSync(this.#links, { recursive: true, force: true });
    for (const [index, { volume = '', path = '', subPath = '', readOnly }] of this.#mounts.entries()) {
      const link = join(this.#links, normalize(`/${path}`)).replace(/\/$/, '');
      const isFiles = this.#volumes.some(({ name, files }) => name === volume && files);
      const target = await this.#within(paths.get(volume) ?? '', subPath, isFiles ? index : undefined);
      this.#makeDirectory(dirname(link), path);
      fs.symlinkSync(target, link);
      if (!isFiles) access[readOnly ? 'readOnly' : 'writable'].push(target);
    }
    return { ...access, root: this.#mounts.length > 0 ? this.#links : undefined };
  }

  /** Where the files of each container's ConfigMaps and Secrets are, or will be. */
  fileDirectories(): string[] {
    return this.#containerNames.map((name) => {
      const directory = join(this.#workspace, `${name}.files`);
      if (fs.mkdirSync(directory, { recursive: true })) fs.chmodSync(directory, 0o755);
      return directory;
    });
  }

  refresh(): void {
    refreshVolumes(this.#volumes, this.#place);
  }

  /** Never through a link, which would lead into a volume. */
  #makeDirectory(directory: string, mountPath: string): void {
    if (directory.length < this.#links.length) return;
    this.#makeDirectory(dirname(directory), mountPath);
    const stat = fs.lstatSync(directory, { throwIfNoEntry: false });
    if (stat?.isSymbolicLink())
      throw new CannotStart(`a process cannot have ${mountPath} inside another mount`);
    if (!stat) fs.mkdirSync(directory);
    fs.chmodSync(directory, 0o755);
  }

  /** What is missing is made by the pod's own user, so a link that it has planted gains it nothing. */
  async #within(volume: string, subPath: string, mountOfFiles: number | undefined): Promise<string> {
    if (!subPath) return volume;
    try {
      if (mountOfFiles !== undefined)
        return await copySubPath(volume, subPath, { mountName: String(mountOfFiles), inMemory: false });
      let path = volume;
      for (const part of partsOf(subPath)) {
        path = join(path, part);
        if (!fs.existsSync(path)) await runSystemProgram(['mkdir', path], this.#place.creator);
        realPathWithin(volume, path, subPath);
      }
      return path;
    } catch (error) {
      throw new CannotStart(`failed to prepare the subPath "${subPath}": ${(error as Error).message}`);
    }
  }
}
