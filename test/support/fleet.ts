import { spawn } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { install, untilReady, writeGatewayKubeconfig } from '../../src/dev/demo/local-gateway.ts';
import { findBinaries } from '../../src/dev/binaries.ts';
import { startControlPlane, type ControlPlaneOptions } from '../../src/dev/control-plane.ts';
import { getFromLoopback } from '../../src/dev/http-get.ts';
import { freePort } from '../../src/dev/ports.ts';
import { generatePassword } from '../../src/identity/passwords.ts';
import { registerDevice } from '../../src/identity/registration.ts';
import { KubeClient } from '../../src/kube/client.ts';
import { Credentials } from '../../src/kube/credentials.ts';
import type { EdgeDeviceSpecInput } from '../../src/resources/edge-device.ts';
import { borrowPlane, type BorrowedPlane } from './borrowed-plane.ts';
import { noteSent } from './examples-sent.ts';
import { run, service, type RunOptions } from './motelet.ts';
import { objects } from './objects.ts';
import { killProcessesOf, sharedDirectory } from './processes.ts';
import { scratchDirectory } from './scratch.ts';
import type { Context } from './suite.ts';

export type Fleet = Awaited<ReturnType<typeof startFleet>>;
export type Login = Awaited<ReturnType<Fleet['addDevice']>>;

export interface FleetOptions {
  controlPlane?: ControlPlaneOptions['flags'];
  /** More flags for every start of the gateway. */
  gateway?: string[];
}

/** The sum of the gateway's series of this name whose labels match. */
export async function metricAt(port: number, name: string, labels = /./) {
  const lines = (await getFromLoopback(port, '/metrics'))
    .split('\n')
    .filter((line) => line.split(/[{ ]/)[0] === name && labels.test(line));
  return lines.reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
}

/** What it writes may be one of the manual's examples. */
function adminOf(kubeconfig: string) {
  const admin = new KubeClient(Credentials.load({ kubeconfig }));
  for (const method of ['create', 'patch'] as const) {
    const write: (...args: any[]) => Promise<any> = admin[method].bind(admin);
    admin[method] = (...args: any[]) => {
      noteSent(JSON.stringify(args));
      return write(...args);
    };
  }
  return admin;
}

/** A real control plane with nothing of ours in it, unless it is borrowed. */
export async function startCluster(
  { defer }: Context,
  flags?: ControlPlaneOptions['flags'],
  borrowed?: BorrowedPlane,
) {
  const directory = scratchDirectory();
  const binaries = await findBinaries();
  const plane = borrowed ?? (await startControlPlane({ directory, binaries, flags }));
  defer(() => plane.stop());
  const admin = adminOf(plane.kubeconfig);
  defer(() => admin.close());
  const cache = join(dirname(plane.kubeconfig), 'kubectl-cache');
  const kubectlFlags = ['--kubeconfig', plane.kubeconfig, '--cache-dir', cache];
  return {
    ...objects(admin),
    directory,
    binaries,
    plane,
    admin,
    kubectlFlags,
    /** The real kubectl, as administrator. It resolves whatever the exit code. */
    kubectl: (args: string[], runOptions?: RunOptions) =>
      run(binaries.kubectl, [...kubectlFlags, ...args], runOptions),
  };
}

/** A real control plane and the built gateway, which runs as its service account under deploy/rbac.yaml. */
export async function startFleet({ defer }: Context, options: FleetOptions = {}) {
  const borrowed = await borrowPlane(options.controlPlane);
  const cluster = await startCluster({ defer }, options.controlPlane, borrowed);
  if (!borrowed) await install(cluster.plane);
  const { directory, binaries, plane, admin, kubectlFlags } = cluster;
  const ports = {
    mqtt: await freePort(),
    kubelet: borrowed?.kubeletPort ?? (await freePort()),
    http: await freePort(),
  };
  const url = `mqtt://127.0.0.1:${ports.mqtt}`;
  const gatewayKubeconfig = await writeGatewayKubeconfig(plane, directory);
  const gatewayFlags = [
    `--kubeconfig=${gatewayKubeconfig}`,
    `--listen=${url}`,
    `--kubelet=127.0.0.1:${ports.kubelet}`,
    `--http=127.0.0.1:${ports.http}`,
    `--state-dir=${join(directory, 'gateway')}`,
    ...(options.gateway ?? []),
  ];
  const gateway = service('gateway', ['gateway', ...gatewayFlags], directory);
  defer(() => gateway.stop());

  async function startGateway(moreFlags: string[] = []) {
    gateway.start(moreFlags);
    await untilReady(gateway.child, ports.http);
  }
  await startGateway();

  const metric = (name: string, labels?: RegExp) => metricAt(ports.http, name, labels);

  /** `name` may be `<namespace>/<name>`. A running gateway has seen it by the time this resolves. */
  async function addDevice(key: string, spec: EdgeDeviceSpecInput = {}) {
    const [name, namespace = 'default'] = key.split('/').reverse() as [string, string?];
    const { password, hash } = generatePassword();
    await registerDevice(admin, { namespace, name, passwordHash: hash, spec });
    const username = `${namespace}/${name}`;
    // Its watch may lag, as after an outage of the API server, and until then it refuses the login.
    if (gateway.isRunning) await cluster.when('edgedevices', username, ({ status }) => status);
    const topicNamespace = spec.connectivity?.mqtt?.topicNamespace ?? `motelet/${username}`;
    return { name, namespace, username, password, topicNamespace, url };
  }

  /** Our agent, in its own process. Pass `{ ...login, url }` to go through a proxy. */
  function startAgent(
    context: Context,
    login: Login,
    flags = ['--allow=host,exec,port-forward'],
    through?: string[],
  ) {
    const home = join(directory, 'devices', login.name);
    mkdirSync(home, { recursive: true });
    writeFileSync(join(home, 'password'), login.password);
    const stateDirectory = join(home, 'state');
    const own = [`--url=${login.url}`, `--device=${login.username}`, `--password-file=${home}/password`];
    const agent = service(
      login.name,
      ['agent', ...own, `--state-dir=${stateDirectory}`, `--work-dir=${workDirectory}`, ...flags],
      directory,
      through,
    );
    context.defer(async () => {
      await agent.stop();
      killProcessesOf(stateDirectory);
    });
    agent.start();
    return Object.assign(agent, { stateDirectory });
  }

  const workDirectory = sharedDirectory();
  return {
    ...cluster,
    ports,
    url,
    gateway,
    gatewayFlags,
    gatewayKubeconfig,
    startGateway,
    metric,
    /** Its requests that change something, Lease renewals included. */
    apiWrites: () => metric('motelet_api_requests_total', /method="(POST|PUT|PATCH|DELETE)"/),
    addDevice,
    startAgent,
    spawnKubectl(context: Context, args: string[], env: Record<string, string> = {}) {
      const child = spawn(binaries.kubectl, [...kubectlFlags, ...args], {
        env: { PATH: process.env.PATH, ...env },
      });
      context.defer(() => child.kill('SIGKILL'));
      child.stdin.on('error', () => {});
      return child;
    },
  };
}
