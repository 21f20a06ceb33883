import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { freePort } from './ports.ts';

/** Where one control plane keeps its files and listens. */
export interface Layout {
  /** Everything that means nothing once the control plane has stopped. */
  state: string;
  /** For this user alone: whoever can write to etcd can run commands on every device. */
  etcd: string;
  logs: string;
  kubeconfig: string;
  kubectlCache: string;
  controllerManagerKubeconfig: string;
  schedulerKubeconfig: string;
  server: string;
  apiServerPort: number;
}

export async function planLayout(directory: string): Promise<Layout> {
  const state = resolve(directory, 'control-plane');
  const apiServerPort = await freePort();
  return {
    state,
    etcd: join(state, 'etcd'),
    logs: resolve(directory, 'logs'),
    kubeconfig: resolve(directory, 'kubeconfig'),
    kubectlCache: join(state, 'kubectl-cache'),
    controllerManagerKubeconfig: join(state, 'controller-manager.kubeconfig'),
    schedulerKubeconfig: join(state, 'scheduler.kubeconfig'),
    server: `https://127.0.0.1:${apiServerPort}`,
    apiServerPort,
  };
}

/** Keeps a second control plane from wiping the files of a running one. Returns the way to let go. */
export function claimDirectory(directory: string): () => void {
  const lockFile = resolve(directory, 'control-plane.pid');
  mkdirSync(directory, { recursive: true });
  const release = (): void => rmSync(lockFile, { force: true });
  const owner = livingOwner(lockFile);
  if (owner) {
    throw new Error(
      `A control plane is already running in ${directory} (process ${owner}). Stop it first, or delete ${lockFile} if it is gone.`,
    );
  }
  release();
  writeFileSync(lockFile, `${process.pid}\n`, { flag: 'wx' });
  return release;
}

function livingOwner(lockFile: string): number | undefined {
  try {
    const pid = Number(readFileSync(lockFile, 'utf8'));
    return pid > 0 && process.kill(pid, 0) ? pid : undefined;
  } catch {
    return undefined;
  }
}
