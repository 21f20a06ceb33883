// Whose files on a host volume a pod may have. Any pod can name any path, so naming one gives it nothing by itself.
import { statSync } from 'node:fs';
import { NOBODY } from './accounts.ts';
import { entriesOf } from './file-owners.ts';
import { isIn } from './id-range.ts';
import { isOpenToAll } from './ownership.ts';
import { isWithin, overlap } from './paths.ts';
import { namespaceOf, type HostVolume, type PodUser, type PodUsers } from './pod-users.ts';
import { givenUids, type AccountRules } from './user.ts';

/** The files of this user in this part of the volume. */
export interface Donor {
  uid: number;
  path: string;
}

interface Context {
  users: PodUsers;
  rules: AccountRules;
  running: Set<number>;
}

/** The other pods of its namespace that have mounted a part of the volume. */
export function siblingsOf(heir: PodUser, volume: HostVolume, users: PodUsers): PodUser[] {
  return users.all.filter(
    (user) =>
      user !== heir &&
      namespaceOf(user) === namespaceOf(heir) &&
      user.volumes.some(({ path }) => overlap(path, volume.path)),
  );
}

/** The owners of the volume and of its entries, with whether all these files of theirs are open to anyone. */
async function ownersAtTop({ path, readOnly }: HostVolume): Promise<Map<number, boolean>> {
  const top = statSync(path, { throwIfNoEntry: false });
  const owners = new Map(top ? [[top.uid, isOpenToAll(top, readOnly)]] : []);
  for await (const { stat } of entriesOf(path))
    owners.set(stat.uid, (owners.get(stat.uid) ?? true) && isOpenToAll(stat, readOnly));
  return owners;
}

/** Whoever had the directories above another namespace's volume could put one of its own in that place. */
function holdsOthersVolume(heir: PodUser, volume: HostVolume, users: PodUsers): boolean {
  return users.all.some(
    (user) =>
      namespaceOf(user) !== namespaceOf(heir) &&
      user.volumes.some(
        ({ path }) =>
          isWithin(path, volume.path) && statSync(path, { throwIfNoEntry: false })?.uid === user.id,
      ),
  );
}

/** `withheld` are the users whose files a pod may have counted on, and is shut out of. */
export async function donorsOf(
  heir: PodUser,
  volume: HostVolume,
  { users, rules, running }: Context,
): Promise<{ donors: Donor[]; withheld: number[] }> {
  const owners = await ownersAtTop(volume);
  const given = givenUids(volume.namedUid, rules);
  const isUnclaimed = (uid: number): boolean =>
    (uid === users.unclaimedId || (users.isForeign(uid) && !running.has(uid))) &&
    !holdsOthersVolume(heir, volume, users);
  const isExpected = (uid: number): boolean => uid === NOBODY || uid === volume.namedUid;
  const donors = [
    ...[...owners.keys()]
      .filter((uid) => given.includes(uid) || isUnclaimed(uid))
      .map((uid) => ({ uid, path: volume.path })),
    ...users.sharedUsersVolumes.filter(
      ({ namespace, uid }) => namespace === namespaceOf(heir) && isExpected(uid) && owners.has(uid),
    ),
    ...siblingsOf(heir, volume, users).flatMap(({ id, volumes }) =>
      volumes.map(({ path }) => ({ uid: id, path })),
    ),
  ]
    .filter(({ path }) => overlap(path, volume.path))
    // Only where both have mounted it, or a mount would be a way to any file of the other's.
    .map(({ uid, path }) => ({ uid, path: isWithin(path, volume.path) ? path : volume.path }));
  const isWithheld = (uid: number): boolean =>
    (isExpected(uid) || isIn(users.range, uid)) &&
    uid !== heir.id &&
    !donors.some((donor) => donor.uid === uid);
  return {
    donors,
    withheld: [...owners].flatMap(([uid, isOpen]) => (!isOpen && isWithheld(uid) ? uid : [])),
  };
}
