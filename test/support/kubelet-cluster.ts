import { spawn } from 'node:child_process';
import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { request, type RequestOptions } from 'node:https';
import { join } from 'node:path';
import { buffer, text } from 'node:stream/consumers';
import { pino } from 'pino';
import { findBinaries } from '../../src/dev/binaries.ts';
import { startControlPlane } from '../../src/dev/control-plane.ts';
import { KubeClient } from '../../src/kube/client.ts';
import { Credentials } from '../../src/kube/credentials.ts';
import { KubeletServer, type KubeletServerOptions } from '../../src/kubelet/server/server.ts';
import { issueCertificate } from '../../src/pki/certificates.ts';
import { createTelemetry } from '../../src/telemetry/telemetry.ts';
import { borrowPlane } from './borrowed-plane.ts';
import { localBackend } from './local-backend.ts';
import { scratchDirectory } from './scratch.ts';
import type { Context } from './suite.ts';
import { until } from './until.ts';

export type KubeletCluster = Awaited<ReturnType<typeof startKubeletCluster>>;
export type Kubelet = Awaited<ReturnType<KubeletCluster['startKubelet']>>;

/** All that the kubelet server needs, short of approving its own certificate. */
const RULES = [
  { apiGroups: ['authentication.k8s.io'], resources: ['tokenreviews'], verbs: ['create'] },
  { apiGroups: ['authorization.k8s.io'], resources: ['subjectaccessreviews'], verbs: ['create'] },
  { apiGroups: ['certificates.k8s.io'], resources: ['certificatesigningrequests'], verbs: ['create', 'get'] },
  {
    apiGroups: [''],
    resources: ['configmaps'],
    resourceNames: ['extension-apiserver-authentication'],
    verbs: ['get'],
  },
];

/** A real control plane, for kubelet servers that run without the rest of the gateway. */
export async function startKubeletCluster({ defer }: Context) {
  const directory = scratchDirectory();
  const binaries = await findBinaries();
  const plane = (await borrowPlane()) ?? (await startControlPlane({ directory, binaries }));
  defer(() => plane.stop());
  const admin = new KubeClient(Credentials.load({ kubeconfig: plane.kubeconfig }));
  defer(() => admin.close());
  const master = await issueCertificate(
    plane.ca,
    { commonName: 'root', organizations: ['system:masters'] },
    'client',
  );

  /** A service account with these permissions. */
  async function account(name: string, rules: object[]) {
    const apiGroup = 'rbac.authorization.k8s.io';
    const metadata = { name };
    await admin.create('/api/v1/namespaces/default/serviceaccounts', { metadata });
    await admin.create(`/apis/${apiGroup}/v1/clusterroles`, { metadata, rules });
    await admin.create(`/apis/${apiGroup}/v1/clusterrolebindings`, {
      metadata,
      roleRef: { apiGroup, kind: 'ClusterRole', name },
      subjects: [{ kind: 'ServiceAccount', namespace: 'default', name }],
    });
    const { status } = await admin.create<any>(`/api/v1/namespaces/default/serviceaccounts/${name}/token`, {
      spec: {},
    });
    return { authorization: `Bearer ${status.token}` };
  }

  async function gatewayClient(name: string, moreRules: object[] = []) {
    await account(name, [...RULES, ...moreRules]);
    const file = join(directory, name);
    const kubeconfig = await plane.writeServiceAccountKubeconfig({ namespace: 'default', name, file });
    const client = new KubeClient(Credentials.load({ kubeconfig }));
    defer(() => client.close());
    return client;
  }
  const api = await gatewayClient('gateway');

  /** Starts a server, and makes a Node that points at it and a Pod on that Node, both called `name`. */
  async function startKubelet(context: Context, name: string, options: Partial<KubeletServerOptions> = {}) {
    const logged: any[] = [];
    const telemetry = createTelemetry(
      pino({ base: null }, { write: (line) => void logged.push(JSON.parse(line)) }),
    );
    const server = new KubeletServer({
      host: '127.0.0.1',
      port: 0,
      advertiseAddress: '127.0.0.1',
      certificate: {
        kind: 'supplied',
        pair: await issueCertificate(plane.ca, { commonName: name, hosts: ['127.0.0.1'] }, 'server'),
      },
      api,
      backend: localBackend({ nodeName: name }),
      telemetry,
      ...options,
    });
    const port = await server.listen();
    const stopping = new AbortController();
    const running = server.run(stopping.signal);
    const stop = () => (stopping.abort(), running);
    context.defer(stop);
    await admin.create('/api/v1/nodes', {
      metadata: { name },
      status: {
        addresses: [{ type: 'InternalIP', address: '127.0.0.1' }],
        daemonEndpoints: { kubeletEndpoint: { Port: port } },
      },
    });
    await admin.create('/api/v1/namespaces/default/pods', {
      metadata: { name },
      spec: { nodeName: name, containers: [{ name: 'main', image: 'none', stdin: true }] },
    });
    await admin.patch(`/api/v1/namespaces/default/pods/${name}/status`, 'merge', {
      status: { phase: 'Running' },
    });

    /** A direct request, on a connection of its own unless an agent is given. */
    async function get(path: string, options: RequestOptions = master) {
      const outgoing = request({
        host: '127.0.0.1',
        port,
        path,
        agent: false,
        rejectUnauthorized: false,
        ...options,
      });
      const [response] = (await once(outgoing.end(), 'response')) as [IncomingMessage];
      return { status: response.statusCode, body: await text(response) };
    }
    await until('the client CA to be in use', async () => (await get('/healthz')).status === 200);
    // The requests that came too early were counted as refused.
    telemetry.metrics.resetMetrics();
    return { port, logged, telemetry, get, stop };
  }

  /** Unlike the control plane's own `kubectl`, it gives the process, its bytes and its exit code. */
  function spawnKubectl(context: Context, args: string[], env: Record<string, string> = {}) {
    const flags = ['--kubeconfig', plane.kubeconfig, '--cache-dir', join(directory, 'kubectl-cache')];
    const child = spawn(binaries.kubectl, [...flags, ...args], { env: { PATH: process.env.PATH, ...env } });
    context.defer(() => child.kill('SIGKILL'));
    child.stdin.on('error', () => {});
    const stderr = text(child.stderr);
    const exited = once(child, 'close').then(async ([code]) => ({ code, stderr: await stderr }));
    return { child, exited };
  }

  async function kubectl(
    context: Context,
    args: string[],
    options: { env?: Record<string, string>; input?: Buffer | string } = {},
  ) {
    const { child, exited } = spawnKubectl(context, args, options.env);
    child.stdin.end(options.input);
    return { stdout: await buffer(child.stdout), ...(await exited) };
  }

  return { plane, admin, master, account, gatewayClient, startKubelet, spawnKubectl, kubectl };
}
