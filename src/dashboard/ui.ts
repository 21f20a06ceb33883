import { once } from 'node:events';
import { ClusterView } from './cluster-view.ts';
import { loginKeyIn } from './login-key.ts';
import { readableBy } from './readable.ts';
import { DashboardServer } from './server.ts';
import type { KubeClient } from '../kube/client.ts';
import { createLogger, messageOf } from '../telemetry/logger.ts';
import { stopSignal } from '../command-line/stop-signal.ts';
import type { HostPort } from '../command-line/address-values.ts';
import type { ClusterFlags } from '../command-line/cluster-flags.ts';
import { defaultStateDirectory } from '../command-line/state-directory.ts';
import { withCluster } from '../admin/with-cluster.ts';

export interface UiFlags extends ClusterFlags {
  allNamespaces?: boolean;
  listen: HostPort;
  stateDir?: string;
}

function keyFor({ stateDir = defaultStateDirectory('ui') }: UiFlags): Buffer {
  try {
    return loginKeyIn(stateDir);
  } catch (cause) {
    throw new Error(`cannot keep the dashboard's secret in --state-dir: ${messageOf(cause)}`, { cause });
  }
}

async function serve(
  view: ClusterView,
  { listen }: UiFlags,
  key: Buffer,
  stopped: Promise<unknown>,
): Promise<void> {
  const server = new DashboardServer(view, key);
  const url = await server.listen(listen).catch((cause: unknown) => {
    throw new Error(`cannot serve the dashboard (${messageOf(cause)}); choose a port with --listen`, {
      cause,
    });
  });
  console.log(`The dashboard is at ${url}\nPress Ctrl-C to stop.`);
  await stopped;
  server.close();
}

async function watchAndServe(client: KubeClient, namespace: string, flags: UiFlags): Promise<void> {
  const readable = await readableBy(client, namespace, flags.allNamespaces ?? false);
  const key = keyFor(flags);
  for (const note of readable.scope.leftOut) console.error(note);
  console.error(`Reading the fleet from ${client.server}`);
  const signal = stopSignal();
  const stopped = once(signal, 'abort');
  const view = new ClusterView(client, createLogger('warn'), readable);
  const watching = view.run(signal);
  await Promise.race([view.synced, stopped]);
  if (!signal.aborted) await serve(view, flags, key, stopped);
  await watching;
}

export function runUi(flags: UiFlags): Promise<void> {
  return withCluster(flags, (client, namespace) => watchAndServe(client, namespace, flags));
}
