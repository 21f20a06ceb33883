// The runner's side of borrowed-plane.ts.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import type { ControlPlaneOptions } from '../../src/dev/control-plane.ts';
import { offerBridge } from '../support/plane-bridge.ts';
import type { PlanePool } from './plane-pool.ts';
import type { Stocked } from './stocked-plane.ts';

/** Lends control planes to one test file. `close` ends those that it has not given back. */
export async function startLender(pool: PlanePool, socket: string) {
  const loans = new Map<number, { stocked: Stocked; calls: number; ending: AbortController }>();
  let lastLoan = 0;

  function end(loan: number) {
    loans.get(loan)?.ending.abort();
    loans.get(loan)?.stocked.discard();
    loans.delete(loan);
  }

  async function lend(flags: ControlPlaneOptions['flags']) {
    const stocked = await pool.take();
    if (!listener.listening) return pool.putBack(stocked);
    const loan = ++lastLoan;
    loans.set(loan, { stocked, calls: 0, ending: new AbortController() });
    await stocked.plane.startControllers(flags).catch((error) => {
      end(loan);
      throw error;
    });
    const { server, ca, caFile, kubeconfig } = stocked.plane;
    return { loan, server, ca, caFile, kubeconfig };
  }

  function giveBack(loan: number) {
    const lent = loans.get(loan);
    // A call that is still at work would reach the next borrower.
    if (lent?.calls !== 0) return end(loan);
    loans.delete(loan);
    lent.ending.abort();
    pool.putBack(lent.stocked);
  }

  async function answer({ loan, method, args }: any) {
    if (method === 'lend') return lend(args[0]);
    if (method === 'stop') return giveBack(loan);
    const lent = loans.get(loan);
    if (!lent) throw new Error('The control plane has been given back.');
    if (method === 'bridge')
      return offerBridge(lent.stocked.plane.server, `${socket}-${loan}`, lent.ending.signal);
    lent.calls++;
    return (lent.stocked.plane as any)[method](...args).finally(() => lent.calls--);
  }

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
    for (const loan of loans.keys()) end(loan);
  }
  return { close };
}
