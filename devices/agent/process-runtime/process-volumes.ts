import fs from 'node:fs';
import { dirname, join, normalize } from 'node:path';
import type { wire } from '../../../src/protocol/envelope.ts';
import { CannotStart } from '../pods/runtime.ts';
import { runSystemProgram } from '../system-program.ts';
import { copySubPath } from '../volumes/sub-path-copy.ts';
import { partsOf, realPathWithin } from '../volumes/sub-path.ts';
import { provideVolumes, refreshVolumes, type VolumePlace } from '../volumes/volume.ts';
import type { User } from './user.ts';

/** The volumes of one process. Nothing is mounted for it: a tree of links stands for a container's root. */
export class ProcessVolumes {
  readonly #links: string;
  readonly #mounts: wire.Mount.$Properties[];
  readonly #volumes: wire.Volume.$Properties[];
  readonly #place: VolumePlace;

  constructor(
    workspace: string,
    pod: wire.PodSpec,
    container: wire.ContainerSpec.$Properties,
    { uid, gid }: User,
  ) {
    const { name, mounts = [] } = container;
    const isOneUser = pod.containers.every(
      (each) => each.uid === container.uid && each.privileged === container.privileged,
    );
    this.#links = join(workspace, `${name}.volumes`);
    this.#mounts = mounts;
    this.#volumes = pod.volumes.filter((volume) => mounts.some((mount) => mount.volume === volume.name));
    this.#place = {
      emptyDirs: { directory: join(workspace, 'shared'), uid, gid, mode: isOneUser ? 0o700 : 0o777 },
      files: {
        directory: join(workspace, `${name}.files`),
        // The device's other users can reach these files, as they cannot a container's.
        ownership: (isSecret) => ({
          uid,
          gid,
          mode: (asked) => (isSecret ? (asked & 0o700) | 0o400 : asked),
        }),
        secretsInMemory: false,
      },
      creator: { uid, gid },
    };
  }

  /** Resolves to the root of the tree, or to undefined if it has no mounts. */
  async provide(): Promise<string | undefined> {
    const paths = await provideVolumes(this.#volumes, this.#place);
    fs.rmSync(this.#links, { recursive: true, force: true });
    for (const [index, { volume = '', path = '', subPath = '' }] of this.#mounts.entries()) {
      const link = join(this.#links, normalize(`/${path}`)).replace(/\/$/, '');
      const isFiles = this.#volumes.some(({ name, files }) => name === volume && files);
      const target = await this.#within(paths.get(volume) ?? '', subPath, isFiles ? index : undefined);
      this.#makeDirectory(dirname(link), path);
      fs.symlinkSync(target, link);
    }
    return this.#mounts.length > 0 ? this.#links : undefined;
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
