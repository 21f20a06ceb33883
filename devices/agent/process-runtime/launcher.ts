import fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { wire } from '../../../src/protocol/envelope.ts';
import { DEFAULT_PATH } from '../../../src/protocol/vocabulary.ts';
import { CannotStart } from '../pods/runtime.ts';
import type { Launch, Wrap } from '../../system/process.ts';
import { isRoot } from '../../system/system-program.ts';
import { accountFiles } from './accounts.ts';
import { canSetGroups, deviceHas } from './launch-tools.ts';
import { Namespaces } from './namespaces.ts';
import type { Provision } from './process-volumes.ts';
import type { Access } from './read-only.ts';
import { shellLine } from './supervisor.ts';
import type { User } from './user.ts';

/** Linux takes 128 KiB in one variable. */
const LINE_PIECES = /.{1,30000}/gsu;
/** For a command that has been started, and is yet to open the descriptors that it was told of. */
const LINGER_MS = 10_000;

/** What holds for all of a container's processes. It is plain JSON. */
export interface Setting extends Omit<Launch, 'command'>, User, Provision, Partial<Access> {
  /** Seen as /etc/hosts. */
  hostsFile?: string;
  /** Its user's name in the /etc/passwd that it sees. */
  userName?: string;
  umask?: string;
  confinement?: wire.Confinement.$Properties;
}

const cannotHonour = (what: string, need: string): CannotStart =>
  new CannotStart(`this device cannot honour ${what} for a process: ${need}`);

/** Changes when one of the files is replaced, which takes what is mounted on it away. */
const systemFilesVersion = (): string =>
  ['passwd', 'group', 'hosts']
    .map((name) => fs.statSync(`/etc/${name}`, { throwIfNoEntry: false })?.ino)
    .join();

/** For files that are removed once they are mounted: in memory, and if possible where no pod can use up the room. */
function scratchDirectory(): string {
  for (const parent of ['/run', '/dev/shm']) {
    try {
      return fs.mkdtempSync(join(parent, 'motelet-'));
    } catch {
      // It is missing, or not ours to write to.
    }
  }
  return fs.mkdtempSync(join(tmpdir(), 'motelet-'));
}

/** Writes a passwd and a group file into the directory, and gives them by the paths that they stand for. */
function writeAccountFiles(directory: string, setting: Setting): Record<string, string> {
  const { userName, namedUid, uid = 0, gid = 0, groups, env } = setting;
  if (!userName) return {};
  const texts = accountFiles(userName, { uid: namedUid ?? uid, gid, groups, home: env.HOME ?? '/' });
  const files = Object.entries(texts).filter(([name]) => fs.existsSync(`/etc/${name}`));
  for (const [name, text] of files) {
    fs.writeFileSync(join(directory, name), text);
    fs.chmodSync(join(directory, name), 0o644);
  }
  return Object.fromEntries(files.map(([name]) => [`/etc/${name}`, join(directory, name)]));
}

async function namespacesFor(setting: Setting): Promise<Namespaces | undefined> {
  const { hostsFile, userName, namedUid, uid = 0, readOnly = [], writable = [] } = setting;
  const needs = [
    ...(readOnly.length > 0 ? ['readOnly'] : []),
    ...(namedUid === undefined ? [] : [`runAsUser ${namedUid} without --allow-user ${namedUid}`]),
  ].join(' and ');
  if (!needs && !((hostsFile ?? userName) && (await deviceHas('namespaces')))) return undefined;
  const scratch = scratchDirectory();
  try {
    return await Namespaces.create({
      files: { ...writeAccountFiles(scratch, setting), ...(hostsFile && { '/etc/hosts': hostsFile }) },
      uid: namedUid === undefined ? undefined : { inside: namedUid, outside: uid },
      readOnly,
      writable,
    });
  } catch (error) {
    const need = `that takes namespaces, and the programs unshare, nsenter and mount (${(error as Error).message})`;
    throw cannotHonour(needs || 'its own files in /etc', need);
  } finally {
    fs.rmSync(scratch, { recursive: true, force: true });
  }
}

/** The command prefix that takes privileges away for good. */
async function restrictions({ uid, confinement = {} }: Setting): Promise<string[]> {
  const { dropCapabilities = [], keepCapabilities = [] } = confinement;
  const canDrop = dropCapabilities.length > 0 && isRoot() && (await deviceHas('boundingSet'));
  // Any other user has none, so it is enough that it can gain none.
  const mustGainNone = dropCapabilities.length > 0 && !canDrop;
  if (mustGainNone && uid === 0)
    throw cannotHonour('capabilities.drop', 'as root, that takes setpriv from util-linux');
  const noNewPrivileges = confinement.noNewPrivileges || mustGainNone;
  if (noNewPrivileges && !(await deviceHas('noNewPrivileges')))
    throw cannotHonour('allowPrivilegeEscalation or capabilities.drop', 'that takes the program setpriv');
  const changes = [
    ...dropCapabilities.map((name) => `-${name}`),
    ...keepCapabilities.map((name) => `+${name}`),
  ];
  return [
    ...(noNewPrivileges ? ['--no-new-privs'] : []),
    ...(canDrop ? [`--bounding-set=${changes.join().toLowerCase()}`] : []),
  ];
}

/** How to have a shell run `script` as the user, with whichever programs the device has. */
async function asUser(
  setting: Setting,
  script: string,
  namespaces: Namespaces | undefined,
): Promise<Pick<Launch, 'command' | 'uid' | 'gid'>> {
  const { uid, gid, groups = [], namedUid, userName = '' } = setting;
  const shell = ['/bin/sh', '-c', script];
  const flags = await restrictions(setting);
  const enter = namespaces?.enter ?? [];
  const restrict = flags.length > 0 ? ['setpriv', ...flags] : [];
  if (uid === undefined) return { command: [...enter, ...restrict, ...shell] };
  const [user, group] = [namedUid ?? uid, gid].map(String) as [string, string];
  if (await deviceHas('fullSetpriv')) {
    const others = groups.length > 0 ? `--groups=${groups.join()}` : '--clear-groups';
    return { command: [...enter, 'setpriv', ...flags, '--reuid', user, '--regid', group, others, ...shell] };
  }
  if (groups.length === 0 && !namespaces) return { command: [...restrict, ...shell], uid, gid };
  if (groups.length === 0) return { command: [...enter, '-S', user, '-G', group, ...restrict, ...shell] };
  if (!(await canSetGroups()))
    throw cannotHonour(
      'fsGroup or supplementalGroups',
      "that takes setpriv from util-linux, or BusyBox's su",
    );
  return { command: [...enter, ...restrict, 'su', '-m', '-s', '/bin/sh', userName, '-c', script] };
}

/** Starts a container's processes, be they its own, an exec, a probe or a hook, with one user and one view of the device. */
export class Launcher {
  readonly #setting: Setting;
  #cached: { version: string; namespaces: Promise<Namespaces | undefined> } | undefined;

  constructor(setting: Setting) {
    this.#setting = setting;
  }

  /**
   * What to start in the command's place. Its environment and directory take effect only once root has been given
   * up, because a variable such as LD_PRELOAD would run the pod's code. Rejects with CannotStart.
   */
  readonly wrap: Wrap = async ({ command, env, cwd }) => {
    const { uid, umask, confinement } = this.#setting;
    const namespaces = await this.#namespaces();
    if (uid === undefined && !namespaces && !confinement) return { command, env, cwd };
    const line = `${umask ? `umask ${umask}; ` : ''}${shellLine({ command, env, cwd })}`;
    const pieces = (line.match(LINE_PIECES) ?? []).map((piece, at) => [`MOTELET_LINE_${at}`, piece] as const);
    const names = pieces.map(([name]) => name);
    const script = `set -- "$${names.join('$')}"; unset ${names.join(' ')}; eval "$1"`;
    return {
      ...(await asUser(this.#setting, script, namespaces)),
      env: { PATH: DEFAULT_PATH, ...Object.fromEntries(pieces) },
      cwd: '/',
    };
  };

  /** What it has started runs on. Safe to repeat. */
  close(): void {
    void this.#cached?.namespaces.then(
      (namespaces) => setTimeout(() => namespaces?.close(), LINGER_MS).unref(),
      () => {},
    );
    this.#cached = undefined;
  }

  #namespaces(): Promise<Namespaces | undefined> {
    const version = systemFilesVersion();
    if (this.#cached?.version !== version) this.close();
    this.#cached ??= { version, namespaces: namespacesFor(this.#setting) };
    return this.#cached.namespaces.catch((error: unknown) => {
      this.#cached = undefined;
      throw error;
    });
  }
}
