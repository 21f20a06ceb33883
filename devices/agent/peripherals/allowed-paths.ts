// Follows a path one name at a time, so that nothing is looked at before it is known to be allowed.
import { lstatSync, readlinkSync, realpathSync, statSync } from 'node:fs';
import { dirname, join, relative, resolve } from 'node:path';
import { covers, namesIn } from './glob.ts';

const MAX_LINKS = 40;
const MAX_LENGTH = 1024;
/** Where the kernel lists devices as links. Not `device`, `driver` or `subsystem`, which lead all over sysfs. */
const SYSFS_LISTS = /^\/sys\/(class\/[^/]+|bus\/[^/]+\/devices|block)$/;
/** Where only udev makes links. */
const UDEV_DIRECTORIES = /^\/dev(?!\/(shm|mqueue|hugepages)(\/|$))(\/|$)/;

export interface PathRules {
  patterns: string[][];
  isDiscovered: (path: string) => boolean;
  /** Whether the owner has discovery rules, which allow a path only while something is plugged in. */
  discovers: boolean;
  /** The directory that holds `sys` and `dev`. */
  root: string;
}

export function parsePathRule(text: string): string[] {
  const pattern = namesIn(text);
  if (!text.startsWith('/') || pattern.includes('..'))
    throw new Error(`--peripheral-path ${text} must be an absolute path without ".."`);
  return pattern;
}

export function allowedPath(rules: PathRules, path: string): string {
  const names = namesIn(path);
  if (!path.startsWith('/') || names.includes('..') || /\p{Cc}/u.test(path) || path.length > MAX_LENGTH)
    throw new Error(
      `${JSON.stringify(path.slice(0, 200))} is not allowed: --peripheral-path covers only absolute paths without ".."`,
    );
  let real: string | undefined;
  try {
    real = rules.isDiscovered(path) ? realpathSync(path) : follow(rules, names, MAX_LINKS);
  } catch (cause) {
    const { code } = cause as NodeJS.ErrnoException;
    const reason = code === 'ENOENT' || code === 'ENOTDIR' ? 'does not exist' : `cannot be reached (${code})`;
    throw new Error(`${path} ${reason}`, { cause });
  }
  if (real !== undefined) return real;
  const reason = rules.patterns.some((pattern) => covers(pattern, names))
    ? 'has a link that leads out of what is allowed'
    : `is ${rules.discovers ? 'unplugged, or ' : ''}not allowed on this device`;
  throw new Error(`${path} ${reason}; its owner can allow it with the agent's --peripheral-path`);
}

/** The real path, or undefined if it is not allowed. */
function follow(rules: PathRules, names: string[], linksLeft: number): string | undefined {
  const patterns = rules.patterns.filter((pattern) => covers(pattern, names));
  if (patterns.length === 0 || linksLeft === 0) return undefined;
  let real = '/';
  let lastLink = { named: '/', real };
  for (const [at, name] of names.entries()) {
    real = join(real, name);
    if (!lstatSync(real).isSymbolicLink()) continue;
    if (isSystemLink(rules, real) || patterns.some((pattern) => spellsOut(rules, pattern, at, real))) {
      real = realpathSync(real);
      lastLink = { named: join('/', ...names.slice(0, at + 1)), real };
      continue;
    }
    // Any other link grants nothing: where it leads is judged as if it had been asked for.
    const target = resolve(dirname(real), readlinkSync(real), ...names.slice(at + 1));
    const below = relative(lastLink.real, target);
    const named = namesIn(below)[0] === '..' ? target : join(lastLink.named, below);
    return follow(rules, namesIn(named), linksLeft - 1);
  }
  return real;
}

/** Whether the owner wrote this link's name. Below a wildcard, others may have made it, unless this is sysfs. */
function spellsOut({ root }: PathRules, pattern: string[], at: number, link: string): boolean {
  const upToLink = pattern.slice(0, at + 1);
  if (at >= pattern.length || upToLink.includes('**')) return false;
  const literal = link.startsWith(join(root, 'sys/')) ? upToLink.slice(-1) : upToLink;
  return literal.every((name) => !name.includes('*'));
}

function isSystemLink({ root }: PathRules, link: string): boolean {
  const directory = `/${relative(root, dirname(link))}`;
  if (SYSFS_LISTS.test(directory)) return true;
  // Leaves out /dev/fd and /dev/stdin, which lead into /proc.
  if (!UDEV_DIRECTORIES.test(directory) || readlinkSync(link).includes('proc/')) return false;
  const target = statSync(link, { throwIfNoEntry: false });
  return target !== undefined && (target.isCharacterDevice() || target.isBlockDevice());
}
