import { install } from '../../src/dev/demo/local-gateway.ts';
import { findBinaries } from '../../src/dev/binaries.ts';
import { startControlPlane } from '../../src/dev/control-plane.ts';
import { KubeClient } from '../../src/kube/client.ts';
import { Credentials } from '../../src/kube/credentials.ts';
import { restore, takeStock } from './cluster-contents.ts';
import { scratchDirectory } from '../support/scratch.ts';

export type Stocked = Awaited<ReturnType<typeof startStocked>>;

/** With our CRDs and RBAC, and its controllers stopped. It ends with the signal. */
export async function startStocked(signal: AbortSignal) {
  const directory = scratchDirectory();
  const plane = await startControlPlane({ directory, binaries: await findBinaries(), signal });
  const admin = new KubeClient(Credentials.load({ kubeconfig: plane.kubeconfig }));
  function discard() {
    admin.close();
    void plane.stop();
  }
  signal.addEventListener('abort', discard);
  try {
    await install(plane);
    await plane.stopControllers();
    // Its return shows that new controllers are at work.
    await admin.delete('/api/v1/namespaces/default/serviceaccounts/default');
    return { plane, admin, discard, stock: await takeStock(admin) };
  } catch (error) {
    discard();
    throw error;
  }
}

/** Nothing, if a test has left its mark on it for good. */
export async function recycled(stocked: Stocked, signal: AbortSignal) {
  const { plane, admin, stock } = stocked;
  try {
    await plane.stopControllers();
    await restore(admin, stock);
    return stocked;
  } catch (error) {
    if (!signal.aborted) console.log(`A control plane is not lent again: ${(error as Error).message}`);
    stocked.discard();
    return undefined;
  }
}
