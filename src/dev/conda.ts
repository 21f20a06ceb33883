import type { InstallContext, Installer } from './binary-cache.ts';
import { describeExit, startChild } from './child.ts';
import { KUBERNETES_SERIES, onPath } from './programs.ts';

const TOOLS = ['micromamba', 'mamba', 'conda'];
const PACKAGES = [`kubernetes-server=${KUBERNETES_SERIES}`, `kubernetes-client=${KUBERNETES_SERIES}`, 'etcd'];
const DEADLINE_MS = 20 * 60_000;
const PROGRESS_INTERVAL_MS = 15_000;

/** One installer for each conda tool on PATH, fastest first. */
export function condaInstallers(env: NodeJS.ProcessEnv): Installer[] {
  return TOOLS.flatMap((tool): Installer[] => {
    const [command] = onPath(tool, env);
    if (!command) return [];
    return [
      {
        source: `conda-forge with ${tool}`,
        install: (prefix, context) => createEnvironment(command, prefix, context),
      },
    ];
  });
}

async function createEnvironment(command: string, prefix: string, context: InstallContext): Promise<void> {
  const { env, progress, signal } = context;
  signal?.throwIfAborted();
  const child = startChild({
    name: 'conda',
    command,
    args: [
      'create',
      '--yes',
      '--quiet',
      '--prefix',
      prefix,
      '--override-channels',
      '-c',
      'conda-forge',
      ...PACKAGES,
    ],
    env,
    logFile: `${prefix}.log`,
  });
  const stop = (): void => void child.stop(1000);
  signal?.addEventListener('abort', stop);
  const deadline = setTimeout(stop, DEADLINE_MS);
  const ticker = setInterval(() => progress('Still installing from conda-forge'), PROGRESS_INTERVAL_MS);

  const exit = await child.exited;
  signal?.removeEventListener('abort', stop);
  clearTimeout(deadline);
  clearInterval(ticker);
  if (exit.code !== 0) throw new Error(`${describeExit(exit)}: ${child.logTail().slice(-200)}`);
}
