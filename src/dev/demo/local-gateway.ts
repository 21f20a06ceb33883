import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describeExit, startChild, type Child } from '../child.ts';
import type { ControlPlane } from '../control-plane.ts';
import { getFromLoopback } from '../http-get.ts';
import { crdManifest } from '../../resources/crds.ts';
import { packageFile } from '../../package/package-file.ts';

const GATEWAY_ACCOUNT = { namespace: 'motelet-system', name: 'motelet-gateway' };

/** Installs the CRDs and the RBAC. */
export async function install(controlPlane: Pick<ControlPlane, 'kubectl'>): Promise<void> {
  await controlPlane.kubectl(['apply', '-f', '-', '-f', packageFile('deploy/rbac.yaml')], {
    input: crdManifest(),
  });
  await controlPlane.kubectl(['wait', '--for=condition=Established', 'crd', '--all']);
}

/** Resolves to a kubeconfig of the gateway's service account. */
export function writeGatewayKubeconfig(
  controlPlane: Pick<ControlPlane, 'writeServiceAccountKubeconfig'>,
  directory: string,
): Promise<string> {
  return controlPlane.writeServiceAccountKubeconfig({
    ...GATEWAY_ACCOUNT,
    file: join(directory, 'gateway.kubeconfig'),
  });
}

/** Runs a motelet command as its own process, out of reach of the user's MOTELET_ settings. */
export function startMotelet(name: string, args: string[], directory: string, through: string[] = []): Child {
  const [command = '', ...argv] = [
    ...through,
    process.execPath,
    packageFile('dist/src/cli/main.js'),
    ...args,
  ];
  const unset = Object.keys(process.env).filter((variable) => variable.startsWith('MOTELET_'));
  return startChild({
    name,
    command,
    args: argv,
    env: Object.fromEntries(unset.map((variable) => [variable, undefined])),
    logFile: join(directory, 'logs', `${name}.log`),
  });
}

/** Rejects when the child ends, with the last that it said. */
export async function failureOf(child: Child): Promise<never> {
  throw new Error(`${child.name} ${describeExit(await child.exited)}:\n${child.logTail()}`);
}

export async function untilReady(gateway: Child, httpPort: number, signal?: AbortSignal): Promise<void> {
  const failure = failureOf(gateway);
  const probe = (): Promise<boolean> =>
    getFromLoopback(httpPort, '/readyz').then(
      (body) => body === 'ok\n',
      () => false,
    );
  while (!(await Promise.race([probe(), failure]))) await sleep(100, undefined, { signal });
}
