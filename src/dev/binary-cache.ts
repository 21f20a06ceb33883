import { mkdir, mkdtemp, readdir, rename, rm, stat } from 'node:fs/promises';
import { homedir } from 'node:os';
import { dirname, isAbsolute, join } from 'node:path';
import { type Binaries, binariesIn, KUBERNETES_SERIES, missingFrom, unsuitableIn } from './programs.ts';

export interface InstallContext {
  env: NodeJS.ProcessEnv;
  progress: (line: string) => void;
  signal: AbortSignal | undefined;
}

export interface Installer {
  source: string;
  /** Creates `prefix` with the programs in its `bin`. Files put beside `prefix` are thrown away afterwards. */
  install(prefix: string, context: InstallContext): Promise<void>;
}

const STAGING = 'incomplete-';
const ABANDONED_AFTER_MS = 24 * 3_600_000;

export function cachedBinaries(env: NodeJS.ProcessEnv): Binaries | undefined {
  const bin = join(cacheEntry(env), 'bin');
  return missingFrom(bin).length === 0 ? binariesIn(bin) : undefined;
}

/**
 * Installs into a private directory and publishes it with one rename. So nobody sees half an install, and
 * processes that race need no lock: the first rename wins and the others use its result.
 */
export async function fillCache(installer: Installer, context: InstallContext): Promise<Binaries> {
  const entry = cacheEntry(context.env);
  const root = dirname(entry);
  await mkdir(root, { recursive: true });
  await removeAbandonedInstalls(root);
  const staging = await mkdtemp(join(root, STAGING));
  try {
    const prefix = join(staging, 'prefix');
    await installer.install(prefix, context);
    const unsuitable = await unsuitableIn(join(prefix, 'bin'));
    if (unsuitable.length > 0) throw new Error(`got no usable ${unsuitable.join(', ')}`);
    await publish(prefix, entry);
    return binariesIn(join(entry, 'bin'));
  } finally {
    await rm(staging, { recursive: true, force: true });
  }
}

export function cacheRoot(env: NodeJS.ProcessEnv): string {
  const configured = env.XDG_CACHE_HOME;
  const base = configured && isAbsolute(configured) ? configured : join(env.HOME || homedir(), '.cache');
  return join(base, 'motelet');
}

function cacheEntry(env: NodeJS.ProcessEnv): string {
  return join(cacheRoot(env), `kubernetes-${KUBERNETES_SERIES}-${process.platform}-${process.arch}`);
}

async function publish(prefix: string, entry: string): Promise<void> {
  const renameUnlessBeaten = (): Promise<void> =>
    rename(prefix, entry).catch((error: unknown) => {
      if (missingFrom(join(entry, 'bin')).length > 0) throw error;
    });
  try {
    await renameUnlessBeaten();
  } catch {
    // An entry that has lost files is in the way.
    await rm(entry, { recursive: true, force: true });
    await renameUnlessBeaten();
  }
}

/** Goes by age, because containers that share a cache cannot see each other's process ids. */
async function removeAbandonedInstalls(root: string): Promise<void> {
  for (const name of (await readdir(root)).filter((entry) => entry.startsWith(STAGING))) {
    const stats = await stat(join(root, name)).catch(() => undefined);
    if (stats && Date.now() - stats.mtimeMs > ABANDONED_AFTER_MS) {
      await rm(join(root, name), { recursive: true, force: true });
    }
  }
}
