import type { ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, openSync, writeFileSync } from 'node:fs';
import type { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { DEFAULT_PATH } from '../../../src/protocol/vocabulary.ts';
import { findProgram, startProcess } from '../../system/process.ts';
import { isRoot } from '../../system/system-program.ts';
import { mappedIds, type IdRange } from './id-range.ts';
import { makeReadOnly, type Access } from './read-only.ts';

/** How a container sees the device. */
export interface View extends Access {
  /** Files of the agent's, by the path at which each is seen. */
  files: Record<string, string>;
  /** The process is `outside` to the device, and `inside` to itself. */
  uid?: { inside: number; outside: number };
}

/** A shell that keeps namespaces alive while they are being set up. */
interface Holder {
  pid: number;
  /** A command with this prefix runs in them. */
  enter: string[];
}

/** Whoever is not root needs a user namespace in which it is. */
export const UNSHARE = ['unshare', ...(isRoot() ? [] : ['-r']), '-m', '--propagation', 'slave'];
const BIND_FILES = 'while [ $# -gt 0 ]; do mount -n --bind "$2" "$1"; shift 2; done';

function entering(mount: string, user: string | undefined): string[] {
  return ['nsenter', '-F', `-m${mount}`, ...(user ? [`-U${user}`, '--preserve-credentials'] : [])];
}

/** Every id stands for itself, but for the holes. */
function identityMap(ranges: IdRange[], holes: number[] = []): string {
  let pieces = ranges;
  for (const hole of holes) {
    pieces = pieces.flatMap(({ first, end }) => [
      { first, end: Math.min(end, hole) },
      { first: Math.max(first, hole + 1), end },
    ]);
  }
  return pieces.map(({ first, end }) => (end > first ? `${first} ${first} ${end - first}\n` : '')).join('');
}

/** Runs shells in namespaces, and ends them all together. */
class Shells {
  readonly #children: ChildProcess[] = [];

  /** Resolves to its pid once the script has run. `fds` are its descriptors from 3 on. */
  async run(prefix: string[], script: string, args: string[] = [], fds: number[] = []): Promise<number> {
    const command = [...prefix, '/bin/sh', '-ec', `${script}\necho; read _`, 'motelet-namespaces', ...args];
    const launch = { command, env: { PATH: DEFAULT_PATH }, cwd: '/' };
    const { child, exited } = await startProcess(findProgram(launch), launch, [
      'pipe',
      'pipe',
      'pipe',
      ...fds,
    ]);
    this.#children.push(child);
    const complaint = text(child.stderr as Readable).catch(() => '');
    const code = await Promise.race([once(child.stdout as Readable, 'data'), exited]);
    if (typeof code === 'number')
      throw new Error((await complaint).trim() || `${command[0]} ended with ${code}`);
    return child.pid as number;
  }

  async hold(prefix: string[], script: string, hasUsers: boolean, args?: string[]): Promise<Holder> {
    const pid = await this.run(prefix, script, args);
    return { pid, enter: entering(`/proc/${pid}/ns/mnt`, hasUsers ? `/proc/${pid}/ns/user` : undefined) };
  }

  end(): void {
    for (const child of this.#children) child.stdin?.destroy();
  }
}

/** A user namespace within the holder's, if the view needs one. It also locks the mounts. */
async function nestUsers(shells: Shells, outer: Holder, { uid }: View): Promise<Holder | undefined> {
  const prefix = [...outer.enter, 'unshare', '-U', '-m', '--propagation', 'slave'];
  if (isRoot() && !uid) return undefined;
  const holder = await shells.hold(prefix, ':', true);
  if (!uid) {
    // From the outer user namespace, and with the device's /proc, since the pod's may be read-only.
    const script = 'echo "$2 0 1" >/proc/$1/uid_map; echo "$3 0 1" >/proc/$1/gid_map';
    const args = [holder.pid, process.getuid?.(), process.getgid?.()].map(String);
    await shells.run(
      ['nsenter', '-F', `-U/proc/${outer.pid}/ns/user`, '--preserve-credentials'],
      script,
      args,
    );
    return holder;
  }
  const others = identityMap(mappedIds('uid_map'), [uid.inside, uid.outside]);
  writeFileSync(`/proc/${holder.pid}/uid_map`, `${others}${uid.inside} ${uid.outside} 1\n`);
  writeFileSync(`/proc/${holder.pid}/gid_map`, identityMap(mappedIds('gid_map')));
  return holder;
}

/**
 * The namespaces of one container, which the agent holds by descriptors. They are never found through a process
 * of the pod's, which could lead root into namespaces of its own making.
 */
export class Namespaces {
  /** A command with this prefix runs in them, with the agent's permissions. */
  readonly enter: string[];
  readonly #fds: number[];

  /** Rejects with what the system's programs complained of. */
  static async create(view: View): Promise<Namespaces> {
    const shells = new Shells();
    try {
      const outer = await shells.hold(UNSHARE, BIND_FILES, !isRoot(), Object.entries(view.files).flat());
      await makeReadOnly(view, outer.pid, (script, args, fds) => shells.run(outer.enter, script, args, fds));
      const inner = await nestUsers(shells, outer, view);
      const kinds = inner ? ['mnt', 'user'] : ['mnt'];
      return new Namespaces(kinds.map((kind) => openSync(`/proc/${(inner ?? outer).pid}/ns/${kind}`, 'r')));
    } finally {
      shells.end();
    }
  }

  private constructor(fds: number[]) {
    const [mount = '', user] = fds.map((fd) => `/proc/${process.pid}/fd/${fd}`);
    this.enter = entering(mount, user);
    this.#fds = fds;
  }

  /** Processes that are in them keep them. */
  close(): void {
    for (const fd of this.#fds.splice(0)) closeSync(fd);
  }
}
