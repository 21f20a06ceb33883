import { execFile } from 'node:child_process';
import { chmod, mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import type { InstallContext, Installer } from './binary-cache.ts';
import { downloadVerified } from './download.ts';
import { FILE_NAMES, KUBERNETES_SERIES } from './programs.ts';

export const KUBERNETES_RELEASE = `v${KUBERNETES_SERIES}.3`;
export const ETCD_RELEASE = 'v3.6.5';

const KUBERNETES_BASE = 'https://dl.k8s.io/release';
const ETCD_BASE = 'https://github.com/etcd-io/etcd/releases/download';
const ARCHITECTURES: Partial<Record<NodeJS.Architecture, string>> = { x64: 'amd64', arm64: 'arm64' };

/** Empty on platforms for which the projects publish no servers. */
export function releaseInstallers(env: NodeJS.ProcessEnv): Installer[] {
  const architecture = ARCHITECTURES[process.arch];
  if (process.platform !== 'linux' || !architecture) return [];
  const kubernetes = `${baseUrl(env.MOTELET_KUBE_MIRROR || KUBERNETES_BASE)}/${KUBERNETES_RELEASE}/bin/linux/${architecture}`;
  const etcd = `${baseUrl(env.MOTELET_ETCD_MIRROR || ETCD_BASE)}/${ETCD_RELEASE}`;

  async function install(prefix: string, context: InstallContext): Promise<void> {
    await mkdir(join(prefix, 'bin'), { recursive: true });
    await installKubernetes(kubernetes, prefix, context);
    await installEtcd(etcd, `etcd-${ETCD_RELEASE}-linux-${architecture}`, prefix, context);
  }
  return [{ source: 'the official releases', install }];
}

async function installKubernetes(base: string, prefix: string, context: InstallContext): Promise<void> {
  for (const name of Object.values(FILE_NAMES).filter((file) => file !== FILE_NAMES.etcd)) {
    const url = `${base}/${name}`;
    const file = join(prefix, 'bin', name);
    await downloadVerified({ ...context, url, checksumUrl: `${url}.sha256`, file });
    await chmod(file, 0o755);
  }
}

async function installEtcd(
  base: string,
  release: string,
  prefix: string,
  context: InstallContext,
): Promise<void> {
  const file = `${prefix}-etcd.tar.gz`;
  await downloadVerified({
    ...context,
    url: `${base}/${release}.tar.gz`,
    checksumUrl: `${base}/SHA256SUMS`,
    file,
  });
  await promisify(execFile)(
    'tar',
    ['-xzf', file, '-C', join(prefix, 'bin'), '--no-same-owner', '--strip-components=1', `${release}/etcd`],
    { signal: context.signal },
  );
}

function baseUrl(url: string): string {
  return url.replace(/\/+$/, '');
}
