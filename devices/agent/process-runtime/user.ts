import type { wire } from '../../../src/protocol/envelope.ts';
import { notAllowed, type AllowedFeature } from '../../../src/protocol/vocabulary.ts';
import { CannotStart } from '../pods/runtime.ts';
import { readSystemFile } from '../../system/system-info.ts';
import { findAccount, localAccount, NOBODY, type Account, type Database } from './accounts.ts';
import { isIn, podIdRange } from './id-range.ts';

const MIGHTY_GROUPS = ['disk', 'docker', 'kmem', 'lxd', 'shadow', 'sudo', 'wheel'];
const NAMING = {
  passwd: { noun: 'user', flag: '--allow-user' },
  group: { noun: 'group', flag: '--allow-group' },
};

/** As the device sees it. All undefined for the agent's own user. */
export interface User {
  uid?: number;
  gid?: number;
  groups?: number[];
  /** The uid that it has in its own eyes, through a user namespace. */
  namedUid?: number;
}

/** What the device's owner lets pods be. Accounts are listed by name or by number. */
export interface AccountRules {
  allow: readonly AllowedFeature[];
  accounts: Record<Database, readonly string[]>;
}

export type UserRequest = Pick<
  wire.ContainerSpec.$Properties,
  'uid' | 'gid' | 'privileged' | 'runAsNonRoot'
> &
  Pick<wire.PodSpec.$Properties, 'groups' | 'strictGroups' | 'noAccounts'>;

const uidAskedBy = ({ uid, privileged, runAsNonRoot }: UserRequest): number | undefined =>
  uid ?? (privileged && !runAsNonRoot ? 0 : undefined);

/** For an agent that is not root. */
export function agentsUser({ uid, gid, privileged, groups = [], strictGroups }: UserRequest): User {
  const ownUid = process.getuid?.();
  const ownGid = process.getgid?.();
  const refusal = (fields: string): Error =>
    new CannotStart(`the agent is not root, so it cannot honour ${fields}; it runs as ${ownUid}:${ownGid}`);
  if (privileged || (uid ?? ownUid) !== ownUid || (gid ?? ownGid) !== ownGid)
    throw refusal('runAsUser, runAsGroup or privileged');
  const ownGroups = process.getgroups?.() ?? [];
  if (strictGroups && ownGroups.some((group) => group !== ownGid && !groups.includes(group)))
    throw refusal('supplementalGroupsPolicy');
  const lacking = groups.find((group) => !ownGroups.includes(group));
  if (lacking !== undefined) throw refusal(`the group ${lacking} in fsGroup or supplementalGroups`);
  return {};
}

/** A pod that began before pods had users of their own stays what it was, since its files are that user's. */
export function sharedUser(asked: UserRequest, { allow }: AccountRules): User {
  const uid = uidAskedBy(asked) ?? NOBODY;
  const gid = asked.gid ?? localAccount('passwd', uid)?.primaryGroup ?? NOBODY;
  const mighty = new RegExp(`^(${MIGHTY_GROUPS.join('|')}):[^:]*:${gid}:`, 'm');
  if ((uid === 0 || gid === 0 || mighty.test(readSystemFile('/etc/group'))) && !allow.includes('privileged'))
    throw new CannotStart(notAllowed('processes as root, or in a group that is as good', 'privileged'));
  return { uid, gid };
}

/** Whether the owner has given pods a feature that reaches every file. */
export const allowsAnyFile = ({ allow }: AccountRules): boolean =>
  allow.includes('host-path') || allow.includes('privileged');

/** Those of `nobody` and the uid that a container names whose files its pod may have, with the owner's consent. */
export function givenUids(namedUid: number | undefined, rules: AccountRules): number[] {
  if (allowsAnyFile(rules)) return [NOBODY, namedUid ?? []].flat();
  const names = [String(NOBODY), localAccount('passwd', NOBODY)?.name];
  return rules.accounts.passwd.some((name) => names.includes(name)) ? [NOBODY] : [];
}

/** The account of this id, or undefined if the id means nothing on the device. Throws unless the pod may name it. */
async function permitted(
  database: Database,
  id: number,
  { noAccounts }: UserRequest,
  { allow, accounts }: AccountRules,
): Promise<Account | undefined> {
  const { noun, flag } = NAMING[database];
  if (isIn(podIdRange(), id))
    throw new CannotStart(`a pod cannot name the ${noun} ${id}: the device keeps that for pods' own users`);
  const isListed = (name: string): boolean => accounts[database].includes(name);
  const account =
    (await findAccount(database, id)) ?? (isListed(String(id)) ? { name: String(id) } : undefined);
  if (!account) return undefined;
  const what = `processes with its ${noun} "${account.name}" (${id})`;
  if (noAccounts)
    throw new CannotStart(
      `the lender does not allow ${what}: it must add "privileged" to the --allow of "motelet share"`,
    );
  if (allow.includes('privileged')) return account;
  if (id === 0) throw new CannotStart(notAllowed(what, 'privileged'));
  if (isListed(account.name) || isListed(String(id))) return account;
  throw new CannotStart(
    `the device does not allow ${what}: its owner must give the agent ${flag} ${account.name}, or add "privileged" to its --allow`,
  );
}

/** Who a container runs as under a root agent: the pod's own user, unless it names an account and may. */
export async function podsUser(asked: UserRequest, ownId: number, rules: AccountRules): Promise<User> {
  const uid = uidAskedBy(asked);
  const account = uid === undefined ? undefined : await permitted('passwd', uid, asked, rules);
  const gid = asked.gid ?? account?.primaryGroup ?? ownId;
  const groups = asked.groups ?? [];
  for (const group of new Set([asked.gid ?? [], groups].flat()))
    if (group !== account?.primaryGroup) await permitted('group', group, asked, rules);
  return account ? { uid, gid, groups } : { uid: ownId, gid, groups, namedUid: uid };
}
