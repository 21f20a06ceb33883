import { once } from 'node:events';
import { mkdirSync, readFileSync, realpathSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { createServer, type AddressInfo } from 'node:net';
import { join, relative, resolve } from 'node:path';
import { loginKeyIn } from '../../dashboard/login-key.ts';
import { Login } from '../../dashboard/login.ts';
import { findBinaries } from '../binaries.ts';
import type { Child } from '../child.ts';
import { startControlPlane, type ControlPlane } from '../control-plane.ts';
import { freePort } from '../ports.ts';
import { generatePassword } from '../../identity/passwords.ts';
import { registerDevice } from '../../identity/registration.ts';
import { packageFile } from '../../package/package-file.ts';
import { shellLine } from '../../command-line/shell-line.ts';
import { stopSignal } from '../../command-line/stop-signal.ts';
import { failureOf, install, startMotelet, untilReady, writeGatewayKubeconfig } from './local-gateway.ts';
import { withCluster } from '../../admin/with-cluster.ts';

const WAIT = '--timeout=120s';

export interface DevFlags {
  devices: number;
  directory: string;
}

interface Demo {
  directory: string;
  controlPlane: ControlPlane;
  /** Starts a motelet command that is stopped with the demo. */
  start: (name: string, args: string[]) => Child;
}

const progress = (line: string): void => console.log(`- ${line}`);

/** `motelet dev`: everything on loopback and in one directory. */
export async function runDemo(flags: DevFlags): Promise<void> {
  const signal = stopSignal();
  const stopped = once(signal, 'abort');
  const directory = resolve(flags.directory);
  const children: Child[] = [];
  let fail: (error: unknown) => void = () => {};
  const failed = new Promise<never>((_, reject) => (fail = reject));
  let controlPlane: ControlPlane | undefined;
  const start = (name: string, args: string[]): Child => {
    signal.throwIfAborted();
    const child = startMotelet(name, args, directory);
    children.push(child);
    failureOf(child).catch(fail);
    return child;
  };
  try {
    const binaries = await findBinaries({ progress, signal });
    controlPlane = await startControlPlane({ directory, binaries, progress, signal });
    void controlPlane.failed.then(fail);
    linkProgram(directory, 'kubectl', binaries.kubectl);
    linkProgram(directory, 'motelet', packageFile('dist/src/cli/main.js'));
    const shown = walkThrough({ directory, controlPlane, start }, flags.devices, signal);
    await Promise.race([shown.then(() => stopped), stopped, failed]);
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    if (signal.aborted) console.log('\nStopping');
    await Promise.all(children.map((child) => child.stop()));
    await controlPlane?.stop();
  }
}

function linkProgram(directory: string, name: string, program: string): void {
  const link = join(directory, 'bin', name);
  // With the suggested PATH in effect, the program that was found may be this very link.
  const target = realpathSync(program);
  mkdirSync(join(directory, 'bin'), { recursive: true });
  rmSync(link, { force: true });
  symlinkSync(target, link);
}

async function startGateway({ directory, controlPlane, start }: Demo, signal: AbortSignal): Promise<string> {
  await install(controlPlane);
  const kubeconfig = await writeGatewayKubeconfig(controlPlane, directory);
  const mqtt = await freePort();
  const kubelet = await freePort();
  const http = await freePort();
  const url = `mqtt://127.0.0.1:${mqtt}`;
  const gateway = start('gateway', [
    'gateway',
    `--kubeconfig=${kubeconfig}`,
    `--listen=${url}`,
    `--kubelet=127.0.0.1:${kubelet}`,
    `--http=127.0.0.1:${http}`,
    `--state-dir=${join(directory, 'gateway')}`,
  ]);
  await untilReady(gateway, http, signal);
  progress(`The gateway listens on ${url}; its metrics are at http://127.0.0.1:${http}/metrics`);
  return url;
}

/** That of the last run while it is free, so that bookmarks work. */
async function dashboardPort(file: string): Promise<number> {
  const probe = createServer();
  try {
    await once(probe.listen(Number(readFileSync(file, 'utf8')), '127.0.0.1'), 'listening');
    const { port } = probe.address() as AddressInfo;
    await once(probe.close(), 'close');
    return port;
  } catch {
    return freePort();
  }
}

async function startDashboard(
  { directory, controlPlane, start }: Demo,
  signal: AbortSignal,
): Promise<string> {
  const state = join(directory, 'dashboard');
  const key = loginKeyIn(state);
  const port = await dashboardPort(join(state, 'port'));
  writeFileSync(join(state, 'port'), `${port}\n`);
  const flags = [`--kubeconfig=${controlPlane.kubeconfig}`, '--all-namespaces', `--listen=127.0.0.1:${port}`];
  await untilReady(start('dashboard', ['ui', ...flags, `--state-dir=${state}`]), port, signal);
  return `http://127.0.0.1:${port}/?secret=${new Login(key, port).secret}`;
}

async function startDevices(
  { directory, controlPlane, start }: Demo,
  names: string[],
  url: string,
): Promise<void> {
  await withCluster({ kubeconfig: controlPlane.kubeconfig }, async (client, namespace) => {
    for (const name of names) {
      const { password, hash } = generatePassword();
      await registerDevice(client, {
        namespace,
        name,
        passwordHash: hash,
        spec: { node: { labels: { site: 'north' } } },
      });
      const home = join(directory, 'devices', name);
      rmSync(home, { recursive: true, force: true });
      mkdirSync(home, { recursive: true, mode: 0o700 });
      writeFileSync(join(home, 'password'), `${password}\n`, { mode: 0o600 });
      start(name, [
        'agent',
        `--url=${url}`,
        `--device=${namespace}/${name}`,
        `--password-file=${join(home, 'password')}`,
        `--state-dir=${join(home, 'state')}`,
        '--allow=host,exec,port-forward,peripherals',
        '--ephemeral',
      ]);
    }
  });
}

async function walkThrough(demo: Demo, deviceCount: number, signal: AbortSignal): Promise<void> {
  const kubectl = (...args: string[]): Promise<string> => demo.controlPlane.kubectl(args);
  const names = Array.from({ length: deviceCount }, (_, index) => `device-${index + 1}`);
  progress('Starting the gateway');
  const url = await startGateway(demo, signal);
  progress(
    `Connecting ${deviceCount} ${deviceCount === 1 ? 'device' : 'devices'}, each an agent on this machine`,
  );
  await startDevices(demo, names, url);
  progress('Connecting a simulated Tasmota plug');
  const plug = ['--tasmota', '--devices=1', '--prefix=plug', '--label=kind=plug', '--keep'];
  demo.start('plug', ['simulate', `--kubeconfig=${demo.controlPlane.kubeconfig}`, `--url=${url}`, ...plug]);
  await kubectl('wait', WAIT, '--for=create', 'edgedevice/plug-1');
  await kubectl('wait', WAIT, '--for=condition=Ready', 'edgedevices', '--all');
  progress('Running the example Job');
  await kubectl(
    'apply',
    ...['hello-job', 'simulated-peripheral'].flatMap((name) => [
      '-f',
      packageFile(`deploy/examples/${name}.yaml`),
    ]),
  );
  await kubectl('wait', WAIT, '--for=condition=Complete', 'job/hello');
  await kubectl('wait', WAIT, '--for=create', 'peripherals', '--selector=motelet.dev/discovered');
  await kubectl('wait', WAIT, '--for=jsonpath={.status.readings}', 'peripherals', '--all');
  const [dashboard, nodes, peripherals, output] = await Promise.all([
    startDashboard(demo, signal),
    kubectl('get', 'nodes'),
    kubectl('get', 'peripherals'),
    kubectl('logs', 'job/hello'),
  ]);
  console.log(`
$ kubectl get nodes
${nodes}
$ kubectl get peripherals
${peripherals}
$ kubectl logs job/hello
${output}
Try these in another terminal:

  export KUBECONFIG=${shellLine(demo.controlPlane.kubeconfig)} PATH=${shellLine(join(demo.directory, 'bin'))}:"$PATH"
  kubectl get edgedevices,nodes,jobs,pods
  kubectl describe node device-1
  kubectl logs job/hello
  kubectl exec device-1 -- uptime
  motelet run -l site=north -- df -h
  motelet run -l kind=plug -- set power true
  motelet status
  kubectl get peripherals

The dashboard is at ${dashboard}
Logs are in ${relative('.', join(demo.directory, 'logs'))}. Press Ctrl-C to stop.`);
}
