import { once } from 'node:events';
import { request } from 'node:http';
import { json } from 'node:stream/consumers';
import { findBinaries } from '../../src/dev/binaries.ts';
import type { ControlPlane, ControlPlaneOptions } from '../../src/dev/control-plane.ts';
import { type Bridge, joinBridge } from './plane-bridge.ts';

export const POOL_VARIABLE = 'MOTELET_TEST_PLANE_POOL';
export const OWN_NETWORK_VARIABLE = 'MOTELET_TEST_OWN_NETWORK';

const METHODS = [
  'kubectl',
  'writeServiceAccountKubeconfig',
  'stopApiServer',
  'startApiServer',
  'stop',
] as const;

export type BorrowedPlane = Pick<
  ControlPlane,
  'server' | 'ca' | 'caFile' | 'kubeconfig' | (typeof METHODS)[number]
> & {
  /** In a network of its own, the one port there that the API server reaches. */
  kubeletPort?: number;
};

async function ask(question: { loan?: number; method: string; args: unknown[] }) {
  const outgoing = request({ socketPath: process.env[POOL_VARIABLE], method: 'POST', agent: false });
  const [response] = await once(outgoing.end(JSON.stringify(question)), 'response');
  const { value, error } = (await json(response)) as any;
  if (error !== undefined) throw new Error(error);
  return value;
}

async function bridged(plane: BorrowedPlane, bridge: Bridge): Promise<BorrowedPlane | undefined> {
  const closing = new AbortController();
  function stop() {
    closing.abort();
    return plane.stop();
  }
  if (await joinBridge(bridge, closing.signal)) return { ...plane, kubeletPort: bridge.kubelet.port, stop };
  await stop();
  return undefined;
}

/**
 * A control plane from the runner's pool, with our CRDs and RBAC and new controllers; `stop` gives it back.
 * Nothing, where there is no pool, the API server needs flags, or its port is taken in the test's own network.
 */
export async function borrowPlane(flags: ControlPlaneOptions['flags'] = {}) {
  if (!process.env[POOL_VARIABLE] || flags.apiServer) return undefined;
  // Here a missing program is an error of the kind that skips the test.
  await findBinaries();
  const { loan, ...facts } = await ask({ method: 'lend', args: [flags] });
  const methods = METHODS.map((method) => [method, (...args: unknown[]) => ask({ loan, method, args })]);
  const plane: BorrowedPlane = { ...facts, ...Object.fromEntries(methods) };
  if (!(OWN_NETWORK_VARIABLE in process.env)) return plane;
  return bridged(plane, await ask({ loan, method: 'bridge', args: [] }));
}
