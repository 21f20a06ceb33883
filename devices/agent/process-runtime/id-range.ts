import { readSystemFile } from '../../system/system-info.ts';

/** The ids from `first` up to, but without, `end`. */
export interface IdRange {
  first: number;
  end: number;
}

/** Above what useradd, systemd and SSSD hand out, and below where ids turn negative for some programs. */
const WIDE: IdRange = { first: 0x7800_0000, end: 0x7ffe_0000 };
/** For an agent in a container that has only 65,536 ids: the gap below systemd's dynamic users. */
const NARROW: IdRange = { first: 60706, end: 61184 };

export const isIn = ({ first, end }: IdRange, id: number): boolean => id >= first && id < end;

/** The ids that exist in the agent's user namespace. */
export function mappedIds(map: 'uid_map' | 'gid_map'): IdRange[] {
  const lines = (readSystemFile(`/proc/self/${map}`) || '0 0 4294967295').split('\n');
  return lines.map((line) => {
    const [first = 0, , count = 0] = line.trim().split(/\s+/).map(Number);
    return { first, end: first + count };
  });
}

/** Where pods' uids and gids come from. The first is no pod's: it owns what is there for pods to take. */
export function podIdRange(): IdRange {
  const isWide = (['uid_map', 'gid_map'] as const).every((map) =>
    mappedIds(map).some(({ first, end }) => first <= WIDE.first && end >= WIDE.end),
  );
  return isWide ? WIDE : NARROW;
}
