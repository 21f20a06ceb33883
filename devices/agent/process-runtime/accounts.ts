import { execFile } from 'node:child_process';
import { DEFAULT_PATH } from '../../../src/protocol/vocabulary.ts';
import { readSystemFile } from '../../system/system-info.ts';

export const NOBODY = 65534;
const DYNAMIC_USERS = { first: 61184, last: 65519 };
const SUBORDINATE_IDS = { passwd: '/etc/subuid', group: '/etc/subgid' };
const LOOKUP_TIMEOUT_MS = 10_000;

export type Database = keyof typeof SUBORDINATE_IDS;

/** A user or group that means something on the device. An id that is only reserved has its number for a name. */
export interface Account {
  name: string;
  primaryGroup?: number;
}

const rowsOf = (text: string): string[][] => text.split('\n').map((line) => line.split(':'));

function accountIn(text: string, database: Database, id: number): Account | undefined {
  const [name, , , group] = rowsOf(text).find((row) => row[2] === String(id)) ?? [];
  return name ? { name, primaryGroup: database === 'passwd' ? Number(group) : undefined } : undefined;
}

/** By the device's files alone. */
export function localAccount(database: Database, id: number): Account | undefined {
  const isReserved =
    id === 0 ||
    id === NOBODY ||
    (id >= DYNAMIC_USERS.first && id <= DYNAMIC_USERS.last) ||
    rowsOf(readSystemFile(SUBORDINATE_IDS[database])).some(
      ([, first, count]) => id >= Number(first) && id < Number(first) + Number(count),
    );
  const account = accountIn(readSystemFile(`/etc/${database}`), database, id);
  return account ?? (isReserved ? { name: String(id) } : undefined);
}

/** Also asks the device's name services, where it has `getent`. Rejects if they do not answer. */
export async function findAccount(database: Database, id: number): Promise<Account | undefined> {
  const options = { env: { PATH: DEFAULT_PATH }, timeout: LOOKUP_TIMEOUT_MS };
  return (
    localAccount(database, id) ??
    new Promise((resolve, reject) => {
      execFile('getent', [database, String(id)], options, (error, stdout) => {
        if (!error || error.code === 2 || error.code === 'ENOENT') resolve(accountIn(stdout, database, id));
        else reject(new Error(`the device cannot tell whether ${id} is in its ${database} database`));
      });
    })
  );
}

interface Entry {
  uid: number;
  gid: number;
  groups?: number[];
  home: string;
}

/** The device's passwd and group files, with a user of this name who is in these groups. */
export function accountFiles(name: string, { uid, gid, groups = [], home }: Entry): Record<Database, string> {
  const user = [name, 'x', uid, gid, 'Motelet pod', /[:\n]/.test(home) ? '/' : home, '/bin/sh'].join(':');
  const memberships = [...new Set([gid, ...groups])].map((id) => `pod-${id}:x:${id}:${name}`);
  return {
    passwd: [readSystemFile('/etc/passwd'), user, ''].join('\n'),
    group: [readSystemFile('/etc/group'), ...memberships, ''].join('\n'),
  };
}
