import { access, mkdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { KeyPair } from '../pki/certificates.ts';
import { AdminClient } from './admin-client.ts';
import { type Credentials, KUBELET_CLIENT_USER, writeCredentials } from './credentials.ts';
import {
  apiServerFlags,
  controllerManagerFlags,
  ETCD_SOCKET,
  etcdData,
  etcdEnvironment,
  etcdFlags,
  schedulerFlags,
} from './flags.ts';
import { writeKubeconfig } from './kubeconfig.ts';
import { claimDirectory, type Layout, planLayout } from './layout.ts';
import { Processes } from './processes.ts';
import { type Binaries, FILE_NAMES } from './programs.ts';

export interface ControlPlaneOptions {
  /** Gets `kubeconfig`, `logs/` and `control-plane/`. Every start is an empty cluster; other files are kept. */
  directory: string;
  binaries: Binaries;
  /** Aborts the start. It has no effect afterwards, so that callers can stop things in their own order. */
  signal?: AbortSignal;
  progress?: (line: string) => void;
  /** Added after the built-in flags. */
  flags?: { apiServer?: string[]; controllerManager?: string[]; scheduler?: string[] };
}

export interface ServiceAccountKubeconfig {
  namespace: string;
  name: string;
  file: string;
  /** Another URL that leads to the API server, on 127.0.0.1 or localhost. */
  server?: string;
}

export interface ControlPlane {
  readonly server: string;
  /** Signs the API server's certificate, client certificates and approved CSRs. */
  readonly ca: KeyPair;
  readonly caFile: string;
  /** The path of the administrator's kubeconfig. */
  readonly kubeconfig: string;
  /** Resolves, and never rejects, when a part exits unasked. The rest keep running until `stop`. */
  readonly failed: Promise<Error>;
  /** Resolves with standard output, or rejects with standard error. Leaves the user's ~/.kube alone. */
  kubectl(args: string[], options?: { input?: string }): Promise<string>;
  /** The account must exist. Resolves with the file's path. */
  writeServiceAccountKubeconfig(options: ServiceAccountKubeconfig): Promise<string>;
  /** Ends it abruptly, as in an outage. */
  stopApiServer(): Promise<void>;
  /** Resolves once it is ready again, on the same port and with the same data. */
  startApiServer(): Promise<void>;
  /** Ends etcd abruptly, lets `change` copy or replace its data directory, and starts it again. */
  withEtcdStopped(change: (dataDirectory: string) => Promise<void>): Promise<void>;
  /** Ends the controller manager and the scheduler. */
  stopControllers(): Promise<void>;
  /** Starts them again with these flags, and resolves once pods can be made. */
  startControllers(flags?: ControlPlaneOptions['flags']): Promise<void>;
  /** Safe to repeat. Only the logs and the kubeconfig stay. */
  stop(): Promise<void>;
}

interface Setup {
  options: ControlPlaneOptions;
  layout: Layout;
  credentials: Credentials;
  processes: Processes;
  admin: AdminClient;
}

const CONTROLLERS = [FILE_NAMES.scheduler, FILE_NAMES.controllerManager];
const STOP_ORDER = [...CONTROLLERS, FILE_NAMES.apiServer, FILE_NAMES.etcd];
const TOKEN_LIFETIME_SECONDS = 365 * 24 * 3600;

/** Runs etcd, the API server, the controller manager and the scheduler as the current user, for this machine only. */
export async function startControlPlane(options: ControlPlaneOptions): Promise<ControlPlane> {
  options.signal?.throwIfAborted();
  const layout = await planLayout(options.directory);
  const processes = new Processes(layout.logs);
  const releaseDirectory = claimDirectory(options.directory);
  const removeState = (): Promise<void> => rm(layout.state, { recursive: true, force: true, maxRetries: 3 });
  let stopped: Promise<void> | undefined;
  const stop = (): Promise<void> =>
    (stopped ??= processes.close(STOP_ORDER).then(removeState).finally(releaseDirectory));

  try {
    await removeState();
    const credentials = await writeCredentials(join(layout.state, 'pki'));
    const admin = new AdminClient(layout, credentials, options.binaries.kubectl);
    const setup = { options, layout, credentials, processes, admin };
    await boot(setup);
    return {
      server: layout.server,
      ca: { cert: credentials.ca.cert, key: credentials.ca.key },
      caFile: credentials.ca.certFile,
      kubeconfig: layout.kubeconfig,
      failed: processes.failed,
      kubectl: (args, { input } = {}) => admin.kubectl(args, input),
      writeServiceAccountKubeconfig: (account) => writeServiceAccountKubeconfig(setup, account),
      stopApiServer: () => processes.stop(FILE_NAMES.apiServer),
      startApiServer: () => startApiServer(setup),
      async withEtcdStopped(change) {
        await processes.stop(FILE_NAMES.etcd);
        await change(etcdData(layout));
        await startEtcd(setup);
      },
      async stopControllers() {
        for (const name of CONTROLLERS) await processes.stop(name);
      },
      startControllers(flags) {
        startControllers(setup, flags);
        return waitUntilUsable(setup);
      },
      stop() {
        admin.close();
        return stop();
      },
    };
  } catch (error) {
    await stop();
    throw error;
  }
}

async function boot(setup: Setup): Promise<void> {
  const { progress, signal } = setup.options;
  progress?.('Starting etcd');
  await startEtcd(setup);
  progress?.('Starting the API server');
  await startApiServer(setup, signal);
  progress?.('Starting the controller manager and the scheduler');
  await writeKubeconfigs(setup);
  startControllers(setup, setup.options.flags);
  await allowKubeletAccess(setup.admin);
  await waitUntilUsable(setup, signal);
  signal?.throwIfAborted();
}

async function startEtcd({ options, layout, processes }: Setup): Promise<void> {
  await mkdir(layout.etcd, { recursive: true, mode: 0o700 });
  // An etcd that was killed has left its socket.
  await rm(join(layout.etcd, ETCD_SOCKET), { force: true });
  processes.start({
    name: FILE_NAMES.etcd,
    command: options.binaries.etcd,
    args: etcdFlags(layout),
    env: etcdEnvironment(),
    cwd: layout.etcd,
  });
  // An API server that finds no socket backs off for longer than etcd takes to start.
  await processes.waitFor('etcd', () => access(join(layout.etcd, ETCD_SOCKET)), options.signal);
}

async function startApiServer(setup: Setup, signal?: AbortSignal): Promise<void> {
  const { options, layout, credentials, processes, admin } = setup;
  const args = [...apiServerFlags(layout, credentials), ...(options.flags?.apiServer ?? [])];
  processes.start({
    name: FILE_NAMES.apiServer,
    command: options.binaries.apiServer,
    args,
    cwd: layout.etcd,
  });
  await processes.waitFor('the API server', () => admin.request('/readyz'), signal);
}

async function writeKubeconfigs({ layout, credentials }: Setup): Promise<void> {
  const cluster = { server: layout.server, ca: credentials.ca.cert };
  await writeKubeconfig(layout.kubeconfig, { ...cluster, user: credentials.admin });
  await writeKubeconfig(layout.controllerManagerKubeconfig, {
    ...cluster,
    user: credentials.controllerManager,
  });
  await writeKubeconfig(layout.schedulerKubeconfig, { ...cluster, user: credentials.scheduler });
}

function startControllers(
  { options: { binaries }, layout, credentials, processes }: Setup,
  flags: ControlPlaneOptions['flags'],
): void {
  processes.start({
    name: FILE_NAMES.controllerManager,
    command: binaries.controllerManager,
    args: [...controllerManagerFlags(layout, credentials), ...(flags?.controllerManager ?? [])],
  });
  processes.start({
    name: FILE_NAMES.scheduler,
    command: binaries.scheduler,
    args: [...schedulerFlags(layout), ...(flags?.scheduler ?? [])],
  });
}

async function allowKubeletAccess(admin: AdminClient): Promise<void> {
  const apiGroup = 'rbac.authorization.k8s.io';
  await admin.request(`/apis/${apiGroup}/v1/clusterrolebindings`, {
    metadata: { name: KUBELET_CLIENT_USER },
    roleRef: { apiGroup, kind: 'ClusterRole', name: 'system:kubelet-api-admin' },
    subjects: [{ apiGroup, kind: 'User', name: KUBELET_CLIENT_USER }],
  });
}

async function waitUntilUsable({ processes, admin }: Setup, signal?: AbortSignal): Promise<void> {
  async function clientCaPublished(): Promise<void> {
    const path = '/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication';
    const { data } = JSON.parse(await admin.request(path)) as { data?: Record<string, string> };
    if (!data?.['client-ca-file']) throw new Error(`${path} has no client-ca-file`);
  }
  await processes.waitFor('the client CA to be published', clientCaPublished, signal);
  // Pods are refused until this exists. It also shows that the controllers are at work.
  const account = '/api/v1/namespaces/default/serviceaccounts/default';
  await processes.waitFor('the default service account', () => admin.request(account), signal);
}

async function writeServiceAccountKubeconfig(
  { layout, credentials, admin }: Setup,
  { namespace, name, file, server = layout.server }: ServiceAccountKubeconfig,
): Promise<string> {
  const answer = await admin.request(`/api/v1/namespaces/${namespace}/serviceaccounts/${name}/token`, {
    spec: { expirationSeconds: TOKEN_LIFETIME_SECONDS },
  });
  const { token } = (JSON.parse(answer) as { status: { token: string } }).status;
  await writeKubeconfig(file, { server, ca: credentials.ca.cert, user: { token }, namespace });
  return file;
}
