import type { Stats } from 'node:fs';
import type { wire } from '../../../src/protocol/envelope.ts';
import { entriesOf, reassignTree } from './file-owners.ts';
import { taken } from './ownership.ts';
import { temporaryDirectories } from './paths.ts';
import { runningUids, type PodUser, type PodUsers } from './pod-users.ts';

/** What controllers append to a name: a template's hash, a CronJob's minute, five random letters. */
const GENERATED_SUFFIXES = /(-[bcdfghjklmnpqrstvwxz2456789]{5,10}|-\d{8,})+$/;

/** One that ends in "/" mixes a namespace's unrelated jobs. */
export function workloadOf({ namespace, name, onceByName }: wire.PodSpec): string {
  return `${namespace}/${onceByName ? '' : name.replace(GENERATED_SUFFIXES, '')}`;
}

/** A file that one pod has left in /tmp would keep its successor from using that name. */
export async function receiveLeftovers(
  heir: PodUser,
  users: PodUsers,
  hasPod: (podUid: string) => boolean,
): Promise<void> {
  const earlier = users.all.filter(
    (user) => user !== heir && user.workload === heir.workload && !hasPod(user.podUid),
  );
  if (earlier.length === 0) return;
  const isInherited = ({ mode }: Stats): boolean => !heir.workload.endsWith('/') || (mode & 0o004) !== 0;
  let running: Set<number> | undefined;
  for (const directory of temporaryDirectories()) {
    for await (const { path, stat: top } of entriesOf(directory)) {
      if (!earlier.some(({ id }) => id === top.uid) || !isInherited(top)) continue;
      running ??= runningUids();
      if (running.has(top.uid)) continue;
      await reassignTree(path, (stat) =>
        stat.uid === top.uid && isInherited(stat) ? taken(stat, heir.id, users.range) : undefined,
      );
    }
  }
}
