import { once } from 'node:events';
import { request } from 'node:http';
import { json } from 'node:stream/consumers';
import { findBinaries } from '../../src/dev/binaries.ts';
import type { ControlPlane, ControlPlaneOptions } from '../../src/dev/control-plane.ts';

export const POOL_VARIABLE = 'MOTELET_TEST_PLANE_POOL';

const METHODS = [
  'kubectl',
  'writeServiceAccountKubeconfig',
  'stopApiServer',
  'startApiServer',
  'stop',
] as const;

export type BorrowedPlane = Pick<
  ControlPlane,
  'server' | 'authority' | 'caFile' | 'kubeconfig' | (typeof METHODS)[number]
>;

async function ask(question: { loan?: number; method: string; args: unknown[] }) {
  const outgoing = request({ socketPath: process.env[POOL_VARIABLE], method: 'POST', agent: false });
  const [response] = await once(outgoing.end(JSON.stringify(question)), 'response');
  const { value, error } = (await json(response)) as any;
  if (error !== undefined) throw new Error(error);
  return value;
}

/**
 * A control plane from the runner's pool, with our CRDs and RBAC and new controllers; `stop` gives it back.
 * Nothing, where there is no pool or the API server needs flags.
 */
export async function borrowPlane(flags: ControlPlaneOptions['flags'] = {}) {
  if (!process.env[POOL_VARIABLE] || flags.apiServer) return undefined;
  // Here a missing program is an error of the kind that skips the test.
  await findBinaries();
  const { loan, ...facts } = await ask({ method: 'lend', args: [flags] });
  const methods = METHODS.map((method) => [method, (...args: unknown[]) => ask({ loan, method, args })]);
  return { ...facts, ...Object.fromEntries(methods) } as BorrowedPlane;
}
