import { existsSync, lstatSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { DEFAULT_PATH } from '../../../src/protocol/vocabulary.ts';
import { readUnit, SERVICE, type UnitSettings } from './service-unit.ts';

/** The system that is installed into: this one, or one that is mounted at --install-root. */
export class InstallRoot {
  readonly directory: string;

  constructor(directory = '/') {
    this.directory = resolve(directory);
  }

  /** Where this machine has a path of the device. */
  onThisMachine(path: string): string {
    return join(this.directory, path);
  }

  /** Where the device has a path of this machine, if it has it. */
  onDevice(path: string): string | undefined {
    const prefix = join(this.directory, '/');
    const absolute = resolve(path);
    return absolute.startsWith(prefix) ? absolute.slice(prefix.length - 1) : undefined;
  }

  /** The last link is not followed, since an absolute one would lead out of the root. */
  has(path: string): boolean {
    return lstatSync(this.onThisMachine(path), { throwIfNoEntry: false }) !== undefined;
  }

  /** What an earlier install put in the unit. */
  installedUnit(): UnitSettings {
    const path = this.onThisMachine(SERVICE.unit);
    return existsSync(path) ? readUnit(readFileSync(path, 'utf8')) : {};
  }

  /** The device's Node.js, if it is where the unit had it, on the service's PATH, or where ours is. */
  findNode(): string | undefined {
    const ours = this.onDevice(process.execPath);
    const onPath = DEFAULT_PATH.split(':').map((directory) => join(directory, 'node'));
    return (
      ours ?? [this.installedUnit().node, ...onPath, process.execPath].find((path) => path && this.has(path))
    );
  }
}
