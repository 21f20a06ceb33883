import { existsSync, realpathSync, statSync } from 'node:fs';
import { dirname } from 'node:path';
import { readSystemFile } from '../../system/system-info.ts';
import { runSystemProgram } from '../../system/system-program.ts';

/** Puts a tmpfs on the directory, unless it has one. */
export async function mountMemory(directory: string, sizeBytes = 0): Promise<void> {
  if (statSync(directory).dev !== statSync(dirname(directory)).dev) return;
  const options = `mode=755,nosuid,nodev${sizeBytes > 0 ? `,size=${sizeBytes}` : ''}`;
  await runSystemProgram(['mount', '-t', 'tmpfs', '-o', options, 'motelet', directory]);
}

/** In the order in which they were mounted. */
export function mountsSeenBy(pid: number | 'self'): { path: string; options: string[] }[] {
  const unescape = (path: string): string =>
    path.replace(/\\([0-7]{3})/g, (_, octal: string) => String.fromCharCode(parseInt(octal, 8)));
  return readSystemFile(`/proc/${pid}/mountinfo`)
    .split('\n')
    .map((line) => line.split(' '))
    .map(([, , , , path = '', options = '']) => ({ path: unescape(path), options: options.split(',') }));
}

/** Innermost first. */
function mountsUnder(directory: string): string[] {
  return mountsSeenBy('self')
    .map(({ path }) => path)
    .filter((path) => `${path}/`.startsWith(`${directory}/`))
    .reverse();
}

/**
 * Removes a directory that pods have written to. What is mounted in it is only detached: it may be the host's.
 * It uses rm, which unlike fs.rm cannot be led elsewhere by a link that is swapped in meanwhile.
 */
export async function removeTree(path: string): Promise<void> {
  if (!existsSync(path)) return;
  const directory = realpathSync(path);
  for (const mount of mountsUnder(directory)) await runSystemProgram(['umount', '-l', mount]).catch(() => {});
  if (mountsUnder(directory).length > 0) throw new Error(`something is still mounted in ${directory}`);
  const script = 'rm -rf "$0" 2>/dev/null || { chmod -R u+rwX "$0"; rm -rf "$0"; }';
  await runSystemProgram(['/bin/sh', '-c', script, directory]);
}
