import { spawnSync } from 'node:child_process';
import {
  chmodSync,
  closeSync,
  constants,
  existsSync,
  mkdirSync,
  openSync,
  readdirSync,
  readlinkSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { DEFAULT_PATH } from '../../../src/protocol/vocabulary.ts';
import { isRoot } from '../../system/system-program.ts';

export const SYSTEM_WORK_DIRECTORY = '/var/lib/motelet-pods';

/**
 * A place that no cleaner of temporary files visits. Root's pods run as other users, who cannot enter its
 * state directory. Where /var/lib is read-only, the owner has chosen a writable place for the state.
 */
export function defaultWorkDirectory(stateDirectory: string): string {
  if (!isRoot()) return join(stateDirectory, 'work');
  return [SYSTEM_WORK_DIRECTORY, `${stateDirectory}-pods`].find(provide) ?? SYSTEM_WORK_DIRECTORY;
}

function provide(directory: string): boolean {
  try {
    // Whatever the umask, pods must pass through it.
    if (mkdirSync(directory, { recursive: true })) chmodSync(directory, 0o711);
    return true;
  } catch {
    return false;
  }
}

/**
 * A pod keeps its directory when --work-dir changes, and that may be under /var/tmp. systemd-tmpfiles passes
 * by a directory on which a lock is held, and these are held until the agent exits.
 */
export function lockFormerWorkspaces(stateDirectory: string, workDirectory: string): void {
  const pods = join(stateDirectory, 'pods');
  for (const uid of existsSync(pods) ? readdirSync(pods) : []) {
    try {
      const workspace = readlinkSync(join(pods, uid, 'workspace'));
      if (dirname(workspace) === workDirectory) continue;
      const fd = openSync(workspace, constants.O_RDONLY | constants.O_DIRECTORY | constants.O_NOFOLLOW);
      // Node.js has no flock. The lock stays with the open file, which we keep.
      const { status } = spawnSync('flock', ['-s', '-n', '3'], {
        stdio: ['ignore', 'ignore', 'ignore', fd],
        env: { PATH: DEFAULT_PATH },
      });
      if (status !== 0) closeSync(fd);
    } catch {
      // It is no process pod, or its directory is gone.
    }
  }
}
