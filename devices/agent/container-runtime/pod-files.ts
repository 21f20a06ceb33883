import { chmodSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { wire } from '../../../src/protocol/envelope.ts';
import { DEFAULT_MESSAGE_PATH } from '../../../src/protocol/vocabulary.ts';
import { CannotStart } from '../pods/runtime.ts';
import { hostsFile, rewrite } from '../services/hosts-file.ts';
import { isRoot } from '../../system/system-program.ts';
import { removeTree } from '../volumes/mounts.ts';
import { copySubPath } from '../volumes/sub-path-copy.ts';
import { pinSubPath } from '../volumes/sub-path.ts';
import { provideVolumes, refreshVolumes, type VolumePlace } from '../volumes/volume.ts';
import type { Bind } from './container-config.ts';
import { makeMountPoints } from './mount-points.ts';
import { deviceResolverFile, resolverFile } from './resolver-file.ts';

interface SubPathMount {
  container: wire.ContainerSpec;
  /** Among the container's mounts. */
  index: number;
  files: wire.Volume.Files.$Properties | undefined;
}

/** What a pod's containers have mounted, in `<state>/mounts/<uid>`. */
export class PodFiles {
  readonly #directory: string;

  constructor(directory: string) {
    this.#directory = directory;
  }

  /** Makes all of the pod's volumes ready. As on a kubelet, no container starts before that. */
  provide(pod: wire.PodSpec): Promise<Map<string, string>> {
    mkdirSync(this.#directory, { recursive: true, mode: 0o700 });
    return provideVolumes(pod.volumes, this.#placeFor(pod));
  }

  refresh(pod: wire.PodSpec): void {
    refreshVolumes(pod.volumes, this.#placeFor(pod));
  }

  writeNetworkFiles(pod: wire.PodSpec, addresses: string[]): void {
    const { sandbox } = pod;
    rewrite(join(this.#directory, 'hosts'), hostsFile(pod, addresses));
    rewrite(
      join(this.#directory, 'resolv.conf'),
      resolverFile(sandbox, deviceResolverFile(addresses.length === 0)),
    );
  }

  /** `volumes` is from `provide`. Call `unpin` once the container has started, or has failed to. */
  async bindsOf(
    pod: wire.PodSpec,
    container: wire.ContainerSpec,
    { volumes, messageFile }: { volumes: Map<string, string>; messageFile: string },
  ): Promise<Bind[]> {
    await this.unpin(container);
    const binds: (Bind & { isFiles: boolean })[] = [];
    for (const [index, mount] of container.mounts.entries()) {
      const { volume, path: target, subPath, readOnly, propagation } = mount;
      const files = pod.volumes.find(({ name }) => name === volume)?.files ?? undefined;
      const isFiles = files !== undefined;
      const root = volumes.get(volume) ?? '';
      const source = subPath ? await this.#subPath(root, subPath, { container, index, files }) : root;
      binds.push({ source, target, readOnly: readOnly || isFiles, propagation, isFiles });
    }
    writeFileSync(messageFile, '');
    chmodSync(messageFile, 0o666);
    const readOnly = container.oci?.readOnlyRoot;
    const defaults = [
      ...['hosts', 'resolv.conf'].map((name) => ({
        source: join(this.#directory, name),
        target: `/etc/${name}`,
        readOnly,
      })),
      { source: messageFile, target: container.terminationMessagePath || DEFAULT_MESSAGE_PATH },
    ];
    const all = [...binds, ...defaults.filter(({ target }) => !binds.some((bind) => bind.target === target))];
    makeMountPoints(
      binds.filter(({ isFiles }) => isFiles),
      all,
    );
    return all;
  }

  unpin(container: wire.ContainerSpec): Promise<void> {
    return removeTree(this.#pinsOf(container));
  }

  remove(): Promise<void> {
    return removeTree(this.#directory);
  }

  #pinsOf({ name }: wire.ContainerSpec): string {
    return join(this.#directory, `pins.${name}`);
  }

  async #subPath(
    volume: string,
    subPath: string,
    { container, index, files }: SubPathMount,
  ): Promise<string> {
    try {
      const inMemory = Boolean(files?.secret) && isRoot();
      if (files)
        return await copySubPath(volume, subPath, { mountName: `${container.name}.${index}`, inMemory });
      const pin = join(this.#pinsOf(container), String(index));
      mkdirSync(this.#pinsOf(container), { recursive: true });
      await pinSubPath(volume, subPath, pin);
      return pin;
    } catch (error) {
      const { code, message } = error as NodeJS.ErrnoException;
      throw new CannotStart(`failed to prepare the subPath "${subPath}": ${code ?? message}`);
    }
  }

  #placeFor({ sandbox }: wire.PodSpec): VolumePlace {
    const directory = join(this.#directory, 'volumes');
    const fsGroup = sandbox?.fsGroup ?? undefined;
    const hasGroup = fsGroup !== undefined;
    const ownership = { gid: fsGroup, mode: (asked: number): number => (hasGroup ? asked | 0o440 : asked) };
    return {
      emptyDirs: { directory, gid: fsGroup, mode: hasGroup ? 0o2777 : 0o777 },
      files: { directory, ownership: () => ownership, secretsInMemory: isRoot() },
      creator: {},
      fsGroup,
    };
  }
}
