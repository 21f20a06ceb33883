import { execFile } from 'node:child_process';
import { accessSync, constants, statSync } from 'node:fs';
import { delimiter, isAbsolute, join } from 'node:path';
import { promisify } from 'node:util';

/** Absolute paths of the programs that make a control plane. */
export interface Binaries {
  etcd: string;
  apiServer: string;
  controllerManager: string;
  scheduler: string;
  kubectl: string;
}

type Program = keyof Binaries;

export const KUBERNETES_SERIES = '1.34';

export const FILE_NAMES: Binaries = {
  etcd: 'etcd',
  apiServer: 'kube-apiserver',
  controllerManager: 'kube-controller-manager',
  scheduler: 'kube-scheduler',
  kubectl: 'kubectl',
};

const PROGRAMS = Object.keys(FILE_NAMES) as Program[];

export function binariesIn(directory: string): Binaries {
  const binaries = { ...FILE_NAMES };
  for (const program of PROGRAMS) binaries[program] = join(directory, FILE_NAMES[program]);
  return binaries;
}

/** The names of the programs that the directory lacks. */
export function missingFrom(directory: string): string[] {
  return Object.values(FILE_NAMES).filter((name) => !isExecutable(join(directory, name)));
}

/** The names of the programs in the directory that do not run, or have the wrong version. */
export async function unsuitableIn(directory: string): Promise<string[]> {
  const binaries = binariesIn(directory);
  const suitable = await Promise.all(PROGRAMS.map((program) => isSuitable(program, binaries[program])));
  return PROGRAMS.filter((_, index) => !suitable[index]).map((program) => FILE_NAMES[program]);
}

/** Every executable of that name on PATH, in order. */
export function onPath(name: string, env: NodeJS.ProcessEnv): string[] {
  const directories = (env.PATH ?? '').split(delimiter).filter((directory) => isAbsolute(directory));
  return directories.map((directory) => join(directory, name)).filter(isExecutable);
}

/** A full set from PATH, passing over programs of other versions. */
export async function binariesOnPath(env: NodeJS.ProcessEnv): Promise<Binaries | undefined> {
  const binaries = { ...FILE_NAMES };
  for (const program of PROGRAMS) {
    const candidates = onPath(FILE_NAMES[program], env);
    const suitable = await Promise.all(candidates.map((file) => isSuitable(program, file)));
    const file = candidates[suitable.indexOf(true)];
    if (!file) return undefined;
    binaries[program] = file;
  }
  return binaries;
}

async function isSuitable(program: Program, file: string): Promise<boolean> {
  const args = program === 'kubectl' ? ['version', '--client', '--kubeconfig=/dev/null'] : ['--version'];
  const env = { PATH: process.env.PATH, ...ETCD_ARCHITECTURE_ENV };
  const result = await promisify(execFile)(file, args, { env, timeout: 30_000 }).catch(() => undefined);
  const [, major, minor] = /(\d+)\.(\d+)\.\d+/.exec(result?.stdout ?? '') ?? [];
  if (program === 'etcd') return Number(major) > 3 || (Number(major) === 3 && Number(minor) >= 4);
  return `${major}.${minor}` === KUBERNETES_SERIES;
}

/** etcd 3.4 refuses to run on arm64 without this. */
export const ETCD_ARCHITECTURE_ENV = process.arch === 'arm64' ? { ETCD_UNSUPPORTED_ARCH: 'arm64' } : {};

function isExecutable(file: string): boolean {
  try {
    accessSync(file, constants.X_OK);
    return statSync(file).isFile();
  } catch {
    return false;
  }
}
