import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { scratchDirectory } from './scratch.ts';

/**
 * Copies the state of an agent that is not running, and returns what puts the copy back. With `asImage`, the pods' records
 * come back as the very same files, as from a disk image, so that the agent cannot tell.
 */
export function copyState(stateDirectory: string, { asImage = false } = {}) {
  const [copy, records] = ['state', 'records'].map((name) => join(scratchDirectory(), name)) as [
    string,
    string,
  ];
  const pods = join(stateDirectory, 'pods');
  const recordOf = (uid: string) => join(pods, uid, 'pod.json');
  const uids =
    asImage && existsSync(pods) ? readdirSync(pods).filter((uid) => existsSync(recordOf(uid))) : [];
  execFileSync('cp', ['-a', stateDirectory, copy]);
  mkdirSync(records);
  for (const uid of uids) execFileSync('ln', [recordOf(uid), join(records, uid)]);
  return () => {
    rmSync(stateDirectory, { recursive: true, maxRetries: 5 });
    execFileSync('cp', ['-a', copy, stateDirectory]);
    for (const uid of uids) execFileSync('ln', ['-f', join(records, uid), recordOf(uid)]);
  };
}
