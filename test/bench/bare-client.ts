import { KubeClient } from '../../src/kube/client.ts';
import { Credentials } from '../../src/kube/credentials.ts';
import type { Fleet } from '../support/fleet.ts';
import type { Context } from '../support/suite.ts';

/** As many as the gateway has in flight. */
const IN_FLIGHT = 28;

export async function inParallel(count: number, work: (index: number) => Promise<unknown>) {
  let next = 0;
  const worker = async () => {
    while (next < count) await work(next++);
  };
  await Promise.all(Array.from({ length: IN_FLIGHT }, worker));
}

export function gatewaysClient({ defer }: Context, fleet: Fleet) {
  const client = new KubeClient(Credentials.load({ kubeconfig: fleet.gatewayKubeconfig }));
  defer(() => client.close());
  return client;
}
