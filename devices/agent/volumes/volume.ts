import fs from 'node:fs';
import { join } from 'node:path';
import { toNumber, type wire } from '../../../src/protocol/envelope.ts';
import { CannotStart } from '../pods/runtime.ts';
import { hasFiles, writeFiles, type Ownership } from './file-volume.ts';
import { giveToGroup, provideHostPath } from './host-path.ts';
import { mountMemory } from './mounts.ts';

type Volume = wire.Volume.$Properties;

/** Where and for whom a runtime wants volumes. Only the agent may be able to write to the two directories. */
export interface VolumePlace {
  emptyDirs: { directory: string; uid?: number; gid?: number; mode: number };
  files: { directory: string; ownership: (isSecret: boolean) => Ownership; secretsInMemory: boolean };
  /** Who creates a host path that is missing. */
  creator: { uid?: number; gid?: number };
  fsGroup?: number;
}

function directoryIn(parent: string, { name = '' }: Volume): string {
  if (!/^[a-z0-9-]{1,63}$/.test(name)) throw new Error('not a volume name');
  return join(parent, name);
}

function makeDirectory(path: string): void {
  if (fs.mkdirSync(path, { recursive: true }) !== undefined) fs.chmodSync(path, 0o755);
}

async function provideEmptyDir(volume: Volume, { emptyDirs }: VolumePlace): Promise<string> {
  const directory = directoryIn(emptyDirs.directory, volume);
  [emptyDirs.directory, directory].forEach(makeDirectory);
  if (volume.emptyDir?.inMemory) await mountMemory(directory, toNumber(volume.emptyDir.sizeBytes));
  const { mode, uid } = fs.statSync(directory);
  // Once it has been handed over, what the pod makes of its mode stands.
  if ((mode & 0o7777) === 0o755 && uid === process.getuid?.() && fs.readdirSync(directory).length === 0) {
    fs.chownSync(directory, emptyDirs.uid ?? -1, emptyDirs.gid ?? -1);
    fs.chmodSync(directory, emptyDirs.mode);
  }
  return directory;
}

async function provideFiles(volume: Volume, { files: place }: VolumePlace): Promise<string> {
  const { files = {}, problem } = volume;
  const directory = directoryIn(place.directory, volume);
  if (problem && !hasFiles(directory)) throw new Error(problem);
  [place.directory, directory].forEach(makeDirectory);
  if (files.secret && place.secretsInMemory) await mountMemory(directory);
  if (!problem) writeFiles(directory, files, place.ownership(files.secret ?? false));
  return directory;
}

async function provide(volume: Volume, place: VolumePlace): Promise<string> {
  if (volume.files) return provideFiles(volume, place);
  if (volume.problem) throw new Error(volume.problem);
  if (!volume.hostPath) return provideEmptyDir(volume, place);
  const path = await provideHostPath(volume.hostPath, place.creator);
  // Once for a pod: after that, what its containers make of the modes stands.
  const given = `${directoryIn(place.emptyDirs.directory, volume)}.given`;
  if (volume.hostPath.persistent && place.fsGroup !== undefined && !fs.existsSync(given)) {
    await giveToGroup(path, place.fsGroup);
    makeDirectory(given);
  }
  return path;
}

/** Makes the volumes ready, and gives the path of each by its name. May be repeated. Rejects with CannotStart. */
export async function provideVolumes(volumes: Volume[], place: VolumePlace): Promise<Map<string, string>> {
  const paths = new Map<string, string>();
  for (const volume of volumes) {
    const path = await provide(volume, place).catch((error: Error) => {
      const message = `MountVolume.SetUp failed for volume "${volume.name}" : ${error.message}`;
      throw new CannotStart(message, { reason: 'ContainerCreating', event: 'FailedMount' });
    });
    paths.set(volume.name ?? '', path);
  }
  return paths;
}

/** Gives the volumes that have been written their latest files. */
export function refreshVolumes(volumes: Volume[], { files: place }: VolumePlace): void {
  for (const volume of volumes) {
    const directory = directoryIn(place.directory, volume);
    if (volume.files && !volume.problem && hasFiles(directory))
      writeFiles(directory, volume.files, place.ownership(volume.files.secret ?? false));
  }
}
