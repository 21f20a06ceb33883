import { resolve } from 'node:path';
import { cachedBinaries, fillCache, type Installer } from './binary-cache.ts';
import { condaInstallers } from './conda.ts';
import { releaseInstallers } from './official-releases.ts';
import { type Binaries, binariesIn, binariesOnPath, KUBERNETES_SERIES, missingFrom } from './programs.ts';

export type { Binaries };

export interface FindOptions {
  progress?: (line: string) => void;
  signal?: AbortSignal;
  /** Read instead of this process's environment. */
  env?: NodeJS.ProcessEnv;
}

/** A program is not installed and cannot be fetched. The message is one line and says what to do. */
export class MissingProgramError extends Error {
  override readonly name = 'MissingProgramError';
}

/** Looks in MOTELET_KUBE_BIN, on PATH and in the per-user cache, which it fills if need be. */
export async function findBinaries(options: FindOptions = {}): Promise<Binaries> {
  const { env = process.env, progress = () => {}, signal } = options;
  signal?.throwIfAborted();
  if (env.MOTELET_KUBE_BIN) return fromSetting(resolve(env.MOTELET_KUBE_BIN));
  const present = (await binariesOnPath(env)) ?? cachedBinaries(env);
  if (present) return present;

  const installers = [...condaInstallers(env), ...releaseInstallers(env)];
  const failures: string[] = [];
  for (const installer of installers) {
    progress(`Fetching Kubernetes ${KUBERNETES_SERIES} and etcd from ${installer.source} (first run only)`);
    try {
      return await fillCache(installer, { env, progress, signal });
    } catch (error) {
      signal?.throwIfAborted();
      const failure = describeFailure(installer, error);
      failures.push(failure);
      progress(`Could not fetch from ${failure}`);
    }
  }
  throw new MissingProgramError(whatToDo(failures));
}

function fromSetting(directory: string): Binaries {
  const missing = missingFrom(directory);
  if (missing.length === 0) return binariesIn(directory);
  // Not a MissingProgramError: a mistyped setting must fail tests, not skip them.
  throw new Error(
    `MOTELET_KUBE_BIN is ${directory}, which has no executable ${missing.join(', ')}. Correct it, or unset it to have them fetched.`,
  );
}

function describeFailure({ source }: Installer, error: unknown): string {
  const reason = error instanceof Error ? error.message : String(error);
  return `${source}: ${reason.replace(/\s+/g, ' ').trim()}`;
}

function whatToDo(failures: string[]): string {
  const noBuilds = `there are no official server builds for ${process.platform}/${process.arch}`;
  const reasons = releaseInstallers({}).length > 0 ? failures : [...failures, noBuilds];
  return (
    `Kubernetes ${KUBERNETES_SERIES} and etcd could not be fetched (${reasons.join('; ')}). ` +
    'Set MOTELET_KUBE_BIN to a directory with etcd, kube-apiserver, kube-controller-manager, kube-scheduler ' +
    'and kubectl, or try again with micromamba on PATH or on Linux (x64 or arm64) with network access.'
  );
}
