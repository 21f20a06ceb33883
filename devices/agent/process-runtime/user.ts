import type { wire } from '../../../src/protocol/envelope.ts';
import { notAllowed, type AllowWord } from '../../../src/protocol/vocabulary.ts';
import { CannotStart } from '../pods/runtime.ts';
import { readSystemFile } from '../system-info.ts';

const NOBODY = 65534;
const MIGHTY_GROUPS = ['disk', 'docker', 'kmem', 'lxd', 'shadow', 'sudo', 'wheel'];

/** Both undefined for the agent's own user. */
export interface User {
  uid?: number;
  gid?: number;
}

type Asked = Pick<wire.ContainerSpec.$Properties, 'uid' | 'gid' | 'privileged' | 'runAsNonRoot'>;

function primaryGroupOf(uid: number): number {
  return Number(
    new RegExp(`^[^:]*:[^:]*:${uid}:(\\d+):`, 'm').exec(readSystemFile('/etc/passwd'))?.[1] ?? NOBODY,
  );
}

function isAsGoodAsRoot(gid: number): boolean {
  return (
    gid === 0 ||
    new RegExp(`^(${MIGHTY_GROUPS.join('|')}):[^:]*:${gid}:`, 'm').test(readSystemFile('/etc/group'))
  );
}

function ownUser({ uid, gid, privileged }: Asked): User {
  const [ownUid, ownGid] = [process.getuid?.(), process.getgid?.()];
  if (privileged || (uid ?? ownUid) !== ownUid || (gid ?? ownGid) !== ownGid) {
    throw new CannotStart(
      `the agent is not root, so it cannot honour runAsUser, runAsGroup or privileged; it runs as ${ownUid}:${ownGid}`,
    );
  }
  return {};
}

/** Who a pod's process runs as: nobody if the agent is root, unless the pod asks for another. */
export function userFor(asked: Asked, allow: readonly AllowWord[]): User {
  if (process.getuid?.() !== 0) return ownUser(asked);
  const uid = asked.uid ?? (asked.privileged && !asked.runAsNonRoot ? 0 : NOBODY);
  const gid = asked.gid ?? primaryGroupOf(uid);
  if ((uid === 0 || isAsGoodAsRoot(gid)) && !allow.includes('privileged'))
    throw new CannotStart(notAllowed('processes as root, or in a group that is as good', 'privileged'));
  return { uid, gid };
}
