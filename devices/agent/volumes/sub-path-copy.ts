import fs from 'node:fs';
import { join } from 'node:path';
import { mountMemory, removeTree } from './mounts.ts';
import { partsOf } from './sub-path.ts';

function makeDirectory(path: string): void {
  fs.mkdirSync(path);
  fs.chmodSync(path, 0o755);
}

function copy(source: string, target: string): void {
  const stat = fs.statSync(source, { throwIfNoEntry: false });
  if (stat?.isFile()) {
    fs.writeFileSync(target, fs.readFileSync(source), { mode: 0o600 });
    fs.chownSync(target, stat.uid, stat.gid);
    fs.chmodSync(target, stat.mode & 0o777);
    return;
  }
  // As on a kubelet, a key that is missing gives an empty directory.
  makeDirectory(target);
  for (const name of stat ? fs.readdirSync(source) : []) copy(join(source, name), join(target, name));
}

/**
 * Gives the path of a copy of a part of a volume of files, since the next change of the volume removes the
 * original. The copy lies beside the volume, and replaces the last one of the same `mountName`.
 */
export async function copySubPath(
  volume: string,
  subPath: string,
  { mountName, inMemory }: { mountName: string; inMemory: boolean },
): Promise<string> {
  const parts = partsOf(subPath);
  if (parts.length === 0) return volume;
  const holder = `${volume}.${mountName}`;
  await removeTree(holder);
  makeDirectory(holder);
  if (inMemory) await mountMemory(holder);
  copy(join(volume, ...parts), join(holder, 'copy'));
  return join(holder, 'copy');
}
