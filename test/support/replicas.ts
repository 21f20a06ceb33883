import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { untilReady } from '../../src/dev/demo/local-gateway.ts';
import { freePort } from '../../src/dev/ports.ts';
import { startDaemon } from './daemon.ts';
import { metricAt, type Fleet } from './fleet.ts';
import { service } from './motelet.ts';
import { requirePrograms } from './programs.ts';
import { scratchDirectory } from './scratch.ts';
import type { Context } from './suite.ts';
import { startProxy } from './tcp-proxy.ts';

export type Replica = Awaited<ReturnType<typeof startReplica>>;

let count = 0;

/** One more gateway on the fleet's cluster, with ports and a state directory of its own. */
export async function startReplica({ defer }: Context, fleet: Fleet, flags: string[] = [], scheme = 'mqtt') {
  const ports = { mqtt: await freePort(), kubelet: await freePort(), http: await freePort() };
  const name = `replica-${++count}`;
  const url = `${scheme}://127.0.0.1:${ports.mqtt}`;
  const id = `127.0.0.1:${ports.kubelet}`;
  const own = [
    `--listen=${url}`,
    `--kubelet=${id}`,
    `--http=127.0.0.1:${ports.http}`,
    `--state-dir=${join(fleet.directory, name)}`,
  ];
  const gateway = service(
    name,
    ['gateway', `--kubeconfig=${fleet.gatewayKubeconfig}`, ...own, ...flags],
    fleet.directory,
  );
  const signal = (which: string) => gateway.isRunning && process.kill(gateway.child.pid, which);
  defer(() => (signal('SIGCONT'), gateway.stop()));
  async function startAgain() {
    gateway.start();
    await untilReady(gateway.child, ports.http);
  }
  await startAgain();
  return Object.assign(gateway, {
    id,
    url,
    ports,
    startAgain,
    metric: (series: string, labels?: RegExp) => metricAt(ports.http, series, labels),
    freeze: () => signal('SIGSTOP'),
    thaw: () => signal('SIGCONT'),
  });
}

/** haproxy as a plain TCP balancer, with no checks but a second try. */
export async function startBalancer(
  context: Context,
  replicas: { ports: { mqtt: number } }[],
  balance = 'roundrobin',
) {
  requirePrograms('haproxy');
  const port = await freePort();
  const file = join(scratchDirectory(), 'haproxy.cfg');
  const lines = [
    'global\n maxconn 8000',
    'defaults\n mode tcp\n retries 3\n option redispatch 1\n timeout connect 1s\n timeout client 1h\n timeout server 1h',
    `listen mqtt\n bind 127.0.0.1:${port}\n balance ${balance}`,
    ...replicas.map(({ ports }) => ` server at-${ports.mqtt} 127.0.0.1:${ports.mqtt}`),
  ];
  writeFileSync(file, `${lines.join('\n')}\n`);
  await startDaemon(context, ['haproxy', '-db', '-f', file], port);
  return { port, url: `mqtt://127.0.0.1:${port}` };
}

export async function leaderAmong(fleet: Fleet, replicas: Replica[]) {
  const { holderIdentity } = (await fleet.get('leases', 'motelet-system/motelet-leader')).spec;
  return replicas.find(({ id }) => id === holderIdentity);
}

/** A way to the API server that the test can cut, and the flag that gives it to a replica. */
export async function cuttableApi(context: Context, fleet: Fleet) {
  const api = await startProxy(context, Number(new URL(fleet.plane.server).port));
  const account = {
    namespace: 'motelet-system',
    name: 'motelet-gateway',
    file: `${fleet.directory}/cut.kubeconfig`,
  };
  const kubeconfig = await fleet.plane.writeServiceAccountKubeconfig({
    ...account,
    server: `https://127.0.0.1:${api.port}`,
  });
  return { api, flag: `--kubeconfig=${kubeconfig}` };
}
