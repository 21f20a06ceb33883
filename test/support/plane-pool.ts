// The runner's side of borrowed-plane.ts. Starting an API server costs more than most test files do.
import { once, setMaxListeners } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { install } from '../../src/cli/dev/local-gateway.ts';
import { findBinaries } from '../../src/dev/binaries.ts';
import { startControlPlane, type ControlPlaneOptions } from '../../src/dev/control-plane.ts';
import { KubeClient } from '../../src/kube/client.ts';
import { Credentials } from '../../src/kube/credentials.ts';
import { contentsOf, restore } from './cluster-contents.ts';
import { scratchDirectory } from './scratch.ts';

type Stocked = Awaited<ReturnType<typeof startStocked>>;

/** With our CRDs and RBAC, and its controllers stopped. It ends with the signal. */
async function startStocked(signal: AbortSignal) {
  const directory = scratchDirectory();
  const plane = await startControlPlane({ directory, binaries: await findBinaries(), signal });
  const admin = new KubeClient(Credentials.load({ kubeconfig: plane.kubeconfig }));
  function discard() {
    admin.close();
    void plane.stop();
  }
  signal.addEventListener('abort', discard);
  await install(plane);
  await plane.stopControllers();
  // Its return shows that new controllers are at work.
  await admin.delete('/api/v1/namespaces/default/serviceaccounts/default');
  return { plane, admin, discard, stock: await contentsOf(admin) };
}

/** Nothing, if a test has left its mark on it for good. */
async function recycled(stocked: Stocked) {
  const { plane, admin, stock } = stocked;
  try {
    await plane.stopControllers();
    await restore(admin, stock);
    return stocked;
  } catch {
    stocked.discard();
    return undefined;
  }
}

/** Lends each control plane to one test file at a time. */
export async function startPlanePool() {
  const closing = new AbortController();
  setMaxListeners(0, closing.signal);
  const returned: Promise<Stocked | undefined>[] = [];
  const lent = new Map<string, Stocked>();

  async function lend(flags: ControlPlaneOptions['flags']) {
    const stocked = (await returned.shift()) ?? (await startStocked(closing.signal));
    await stocked.plane.startControllers(flags);
    const { server, authority, caFile, kubeconfig } = stocked.plane;
    lent.set(server, stocked);
    return { server, authority, caFile, kubeconfig };
  }

  async function answer({ server, method, args }: any) {
    if (method === 'lend') return lend(args[0]);
    const stocked = lent.get(server);
    if (!stocked) throw new Error('The control plane has been given back.');
    if (method !== 'stop') return (stocked.plane as any)[method](...args);
    lent.delete(server);
    returned.push(recycled(stocked));
  }

  const socket = join(scratchDirectory(), 'pool');
  const listener = createServer({ requestTimeout: 0 }, (request, response) => {
    void json(request)
      .then(answer)
      .then(
        (value) => ({ value }),
        (error: Error) => ({ error: error.message }),
      )
      .then((outcome) => response.end(JSON.stringify(outcome)));
  });
  await once(listener.listen(socket), 'listening');
  function close() {
    listener.close().closeAllConnections();
    closing.abort();
  }
  return { socket, close };
}
