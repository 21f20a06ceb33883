import { createHash } from 'node:crypto';
import fs from 'node:fs';
import { dirname, join, normalize } from 'node:path';
import { encodeBody, wire } from '../../../src/protocol/envelope.ts';
import { bootId } from '../../system/system-info.ts';

const CURRENT = '..data';

export interface Ownership {
  uid?: number;
  gid?: number;
  mode: (asked: number) => number;
}

export function hasFiles(directory: string): boolean {
  return fs.existsSync(join(directory, CURRENT));
}

function checkedPath(path = ''): string {
  if (
    path === '' ||
    path.startsWith('/') ||
    path.split('/').includes('..') ||
    normalize(path).startsWith('..')
  )
    throw new Error(`the path "${path}" leaves the volume`);
  return normalize(path);
}

function writeVersion(version: string, files: wire.Volume.File.$Properties[], owner: Ownership): void {
  fs.rmSync(version, { recursive: true, force: true });
  fs.mkdirSync(version);
  fs.chmodSync(version, 0o755);
  for (const { path, mode = 0, content = '' } of files) {
    const file = join(version, checkedPath(path));
    fs.mkdirSync(dirname(file), { recursive: true });
    for (let parent = dirname(file); parent !== version; parent = dirname(parent))
      fs.chmodSync(parent, 0o755);
    fs.writeFileSync(file, content, { mode: 0o600 });
    fs.chownSync(file, owner.uid ?? -1, owner.gid ?? -1);
    fs.chmodSync(file, owner.mode(mode & 0o777));
  }
}

function link(target: string, path: string): void {
  fs.rmSync(join(dirname(path), '..new'), { force: true });
  fs.symlinkSync(target, join(dirname(path), '..new'));
  fs.renameSync(join(dirname(path), '..new'), path);
}

/**
 * Gives the directory exactly these files, laid out as by a kubelet: each name links into `..data`, itself a link
 * that is replaced in one step. Only the agent may be able to write to the directory.
 */
export function writeFiles(directory: string, volume: wire.Volume.Files.$Properties, owner: Ownership): void {
  // With the boot in its name, files that a power cut has emptied are written again.
  const hash = createHash('sha256').update(bootId()).update(encodeBody(wire.Volume.Files, volume));
  const version = `..${hash.digest('hex').slice(0, 16)}`;
  if (!hasFiles(directory) || fs.readlinkSync(join(directory, CURRENT)) !== version) {
    writeVersion(join(directory, version), volume.files ?? [], owner);
    link(version, join(directory, CURRENT));
  }
  const names = fs.readdirSync(join(directory, version));
  const present = fs.readdirSync(directory);
  for (const name of names) if (!present.includes(name)) link(`${CURRENT}/${name}`, join(directory, name));
  for (const name of present.filter((each) => ![CURRENT, version, ...names].includes(each))) {
    const path = join(directory, name);
    // Anything else is the mount point of another volume.
    if (name.startsWith('..') || fs.lstatSync(path).isSymbolicLink())
      fs.rmSync(path, { recursive: true, force: true });
  }
}
