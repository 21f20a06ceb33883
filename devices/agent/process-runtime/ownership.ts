import type { Stats } from 'node:fs';
import { NOBODY } from './accounts.ts';
import type { Ownership } from './file-owners.ts';
import { isIn, type IdRange } from './id-range.ts';

const SET_GID = 0o2000;

/** Such as an fsGroup. It stays. */
const hasChosenGroup = ({ gid }: Stats, range: IdRange): boolean =>
  gid !== 0 && gid !== NOBODY && !isIn(range, gid);

/** What the file's owner may do, and a mount would need. */
const accessOf = ({ mode }: Stats, readOnly: boolean): number => (mode >> 6) & (readOnly ? 0o5 : 0o7);

export function isOpenToAll(stat: Stats, readOnly: boolean): boolean {
  const needed = accessOf(stat, readOnly);
  return (stat.mode & needed) === needed;
}

/** The group gets what the owner has. Undefined where that takes no change. */
export function shared(stat: Stats, group: number, readOnly: boolean, range: IdRange): Ownership | undefined {
  if (readOnly && isOpenToAll(stat, readOnly)) return undefined;
  const gid = hasChosenGroup(stat, range) ? stat.gid : group;
  const mode = stat.mode | (accessOf(stat, readOnly) << 3) | (stat.isDirectory() ? SET_GID : 0);
  return gid === stat.gid && mode === stat.mode ? undefined : { uid: stat.uid, gid, mode };
}

/** What was opened to a group for sharing is closed again, since some programs insist on private files. */
export function taken(stat: Stats, id: number, range: IdRange): Ownership {
  const { uid, gid, mode } = stat;
  const wasShared = isIn(range, gid) && gid !== uid;
  return {
    uid: id,
    gid: hasChosenGroup(stat, range) ? gid : id,
    mode: wasShared ? (mode & ~(SET_GID | 0o070)) | ((mode & 0o007) << 3) : mode,
  };
}
