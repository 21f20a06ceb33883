import assert from 'node:assert/strict';
import { once } from 'node:events';
import { Agent } from 'node:https';
import { connect } from 'node:tls';
import {
  RequestError,
  type KubeletBackend,
  type LogQuery,
  type PodHandle,
} from '../../src/kubelet/backend.ts';
import { createCa, issueCertificate } from '../../src/pki/certificates.ts';
import { startKubeletCluster, type Kubelet, type KubeletCluster } from '../support/kubelet-cluster.ts';
import { localBackend } from '../support/local-backend.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite('kubelet server: callers, logs and certificates');
const UPGRADE = { connection: 'Upgrade', upgrade: 'SPDY/3.1' };
const EXEC = '/exec/default/a/main?command=true&output=1';
const LOGS = '/containerLogs/default/a/main';
const nodeRule = (resource: string, verbs: string[], resourceNames?: string[]) => [
  { apiGroups: [''], resources: [`nodes/${resource}`], verbs, resourceNames },
];

let cluster: KubeletCluster;
let kubelet: Kubelet;
let logs: PodHandle['logs'];
const helloLogs: PodHandle['logs'] = () => async (output) => void output.write('hello\n');

/** Nodes `a` and `b`, each with a pod of its own name. */
const backend: KubeletBackend = {
  pod: (_namespace, name) =>
    ['a', 'b'].includes(name)
      ? { ...localBackend({ nodeName: name }).pod('', '')!, logs: (...args) => logs(...args) }
      : undefined,
  node: (name) =>
    ['a', 'b'].includes(name)
      ? {
          pods: () => [{ metadata: { name } }],
          usage: () => undefined,
          deviceMetrics: async () => `${name} 1\n`,
        }
      : undefined,
};

test.before(async (context) => {
  logs = helloLogs;
  cluster = await startKubeletCluster(context);
  kubelet = await cluster.startKubelet(context, 'a', { backend });
});
test.afterEach(() => (logs = helloLogs));

test('kubectl logs passes its options on and prints the log', async (context) => {
  let asked: LogQuery | undefined;
  logs = (container, query) => ((asked = query), helloLogs(container, query));
  const options = ['--tail=0', '--limit-bytes=9', '--timestamps', '-p', '--since-time=2020-01-02T03:04:05Z'];
  const { stdout } = await cluster.kubectl(context, ['logs', 'a', ...options]);
  assert.equal(String(stdout), 'hello\n');
  const since = Date.UTC(2020, 0, 2, 3, 4, 5);
  assert.deepEqual(asked, {
    follow: false,
    previous: true,
    timestamps: true,
    since,
    tailLines: 0,
    limitBytes: 9,
  });
});

test('kubectl shows why there are no logs', async (context) => {
  for (const kind of ['invalid', 'not-found', 'forbidden', 'unavailable', 'too-many'] as const) {
    logs = () => () => Promise.reject(new RequestError(kind, `it is ${kind}`));
    const { code, stderr } = await cluster.kubectl(context, ['logs', 'a']);
    assert.equal(code, 1);
    assert.match(stderr, new RegExp(`it is ${kind}`));
  }
  assert.deepEqual(await kubelet.get(`${LOGS}?follow=perhaps`), {
    status: 400,
    body: 'follow must be true or false',
  });
});

test('a followed log answers before its first line, and ends when its caller goes', async () => {
  let ended: Promise<unknown> | undefined;
  logs = () => async (_output, signal) => {
    ended = once(signal, 'abort');
    await ended;
  };
  const socket = connect({
    host: '127.0.0.1',
    port: kubelet.port,
    rejectUnauthorized: false,
    ...cluster.master,
  });
  socket.write(`GET ${LOGS}?follow=true HTTP/1.1\r\nHost: a\r\n\r\n`);
  assert.match(String(await once(socket, 'data')), /^HTTP\/1.1 200/);
  socket.destroy();
  assert.ok(await ended);
});

test('a log that fails midway keeps its lines and does not end cleanly', async (context) => {
  logs = () => async (output) => {
    output.write('first\n');
    throw new RequestError('unavailable', 'the device has gone');
  };
  await assert.rejects(kubelet.get(LOGS), { code: 'ECONNRESET' });
  const { stdout } = await cluster.kubectl(context, ['logs', 'a']);
  assert.equal(String(stdout), 'first\n\nerror: the log was cut short: the device has gone\n');
});

test('callers without valid credentials get 401, on upgrades too', async ({ defer }) => {
  const subject = { commonName: 'root', organizations: ['system:masters'] };
  const foreign = await issueCertificate(await createCa('other'), subject, 'client');
  const forServers = await issueCertificate(cluster.plane.ca, subject, 'server');
  // Its second connection resumes the first one's TLS session.
  const agent = new Agent();
  defer(() => agent.destroy());
  const callers: any[] = [{ agent }, foreign, forServers, { headers: { authorization: 'Bearer wrong' } }];
  for (const caller of callers) {
    assert.equal((await kubelet.get(LOGS, caller)).status, 401);
    assert.equal(
      (await kubelet.get(EXEC, { ...caller, headers: { ...caller.headers, ...UPGRADE } })).status,
      401,
    );
  }
  assert.match(await kubelet.telemetry.metrics.metrics(), /kind="kubelet-unauthenticated"} 8$/m);
});

test('a caller without permissions gets the same 403 whether or not the pod exists', async () => {
  const nobody = await issueCertificate(cluster.plane.ca, { commonName: 'nobody' }, 'client');
  const refusal = await kubelet.get(LOGS, nobody);
  assert.equal(refusal.status, 403);
  assert.deepEqual(await kubelet.get('/containerLogs/default/absent/main', nobody), refusal);
  assert.equal((await kubelet.get(EXEC, { ...nobody, headers: UPGRADE })).status, 403);
});

test('a token opens only the subresources, verbs and nodes of its role', async () => {
  const scraper = { headers: await cluster.account('scraper', nodeRule('metrics', ['get'])) };
  assert.deepEqual(await kubelet.get('/metrics/nodes/b/resource', scraper), { status: 200, body: '' });
  assert.equal((await kubelet.get('/stats/nodes/b/summary', scraper)).status, 403);
  assert.equal((await kubelet.get(LOGS, scraper)).status, 403);

  const headers = await cluster.account('reader', nodeRule('proxy', ['get'], ['a']));
  const viaA = { headers: { ...headers, 'x-forwarded-uri': '/api/v1/nodes/a/proxy/containerLogs' } };
  assert.equal((await kubelet.get(LOGS, { headers })).body, 'hello\n');
  assert.equal((await kubelet.get('/pods/nodes/a', { headers })).status, 200);
  assert.equal((await kubelet.get('/containerLogs/default/b/main', { headers })).status, 403);
  assert.match((await kubelet.get('/containerLogs/default/b/main', viaA)).body, /is not known on this node/);
  assert.match(
    (await kubelet.get(EXEC, { headers: { ...headers, ...UPGRADE } })).body,
    /Forbidden.*verb=create/,
  );
});

test('each node has its own reports, named by the node proxy or by the path', async () => {
  const via = (node: string) => ({
    ...cluster.master,
    headers: { 'x-forwarded-uri': `/api/v1/nodes/${node}/proxy/x` },
  });
  assert.equal((await kubelet.get('/metrics', via('https:b:10250'))).body, 'b 1\n');
  assert.equal((await kubelet.get('/metrics/nodes/a/device')).body, 'a 1\n');
  assert.deepEqual(JSON.parse((await kubelet.get('/pods', via('b'))).body).items, [
    { metadata: { name: 'b' } },
  ]);
  assert.equal(JSON.parse((await kubelet.get('/stats/summary', via('a'))).body).node.nodeName, 'a');
  assert.equal((await kubelet.get('/pods/nodes/b', via('a'))).status, 404);
  assert.equal((await kubelet.get('/pods/nodes/absent')).status, 404);
  assert.equal((await kubelet.get('/pods')).status, 400);
});

test('a busy port is refused with EADDRINUSE', async (context) => {
  await assert.rejects(cluster.startKubelet(context, 'busy', { port: kubelet.port }), { code: 'EADDRINUSE' });
});

/** Undefined while the certificate is not the cluster's. */
async function signedSerial({ port }: Kubelet) {
  const socket = connect({
    host: '127.0.0.1',
    port,
    ca: cluster.plane.ca.cert,
    rejectUnauthorized: false,
  });
  await once(socket, 'secureConnect');
  const serial = socket.authorized ? socket.getPeerCertificate().serialNumber : undefined;
  socket.destroy();
  return serial;
}

test('a certificate that it may approve is requested, served and renewed', async (context) => {
  const apiGroups = ['certificates.k8s.io'];
  const api = await cluster.gatewayClient('approver', [
    { apiGroups, resources: ['certificatesigningrequests/approval'], verbs: ['update'] },
    {
      apiGroups,
      resources: ['signers'],
      resourceNames: ['kubernetes.io/kubelet-serving'],
      verbs: ['approve'],
    },
  ]);
  const limits = { renewAfter: 0, maxRetryMs: 300 };
  const server = await cluster.startKubelet(context, 'approving', {
    api,
    limits,
    certificate: { kind: 'csr', approve: true },
  });
  const first = await until('a signed certificate', () => signedSerial(server));
  await until('its successor', async () => ![first, undefined].includes(await signedSerial(server)));
  assert.equal((await server.get('/healthz')).body, 'ok');
});

for (const approve of [false, true]) {
  test(`a certificate waits for the operator if approving is ${approve ? 'forbidden' : 'off'}`, async (context) => {
    const limits = { refusedCertificateMs: 1, maxRetryMs: 100 };
    const server = await cluster.startKubelet(context, `waiting-${approve}`, {
      limits,
      certificate: { kind: 'csr', approve },
    });
    const hints = () => server.logged.flatMap(({ run }) => (run ? [run.split(' ').slice(1)] : []));
    const [, , denied] = await until('the first request', () => hints()[0]);
    assert.equal(await signedSerial(server), undefined);
    await cluster.plane.kubectl(['certificate', 'deny', denied]);
    await cluster.plane.kubectl(await until('the second request', () => hints()[1]));
    await until('a signed certificate', () => signedSerial(server));
    assert.equal(hints().length, 2);
    assert.ok(server.logged.some(({ error }) => error?.startsWith(`${denied}: Denied`)));
  });
}

test('a client CA that is added later is picked up', async (context) => {
  const server = await cluster.startKubelet(context, 'reloading', { limits: { clientCaReloadMs: 50 } });
  const ca = await createCa('added');
  const caller = await issueCertificate(
    ca,
    { commonName: 'new', organizations: ['system:masters'] },
    'client',
  );
  assert.equal((await server.get('/healthz', caller)).status, 401);
  await cluster.admin.patch(
    '/api/v1/namespaces/kube-system/configmaps/extension-apiserver-authentication',
    'merge',
    {
      data: { 'client-ca-file': cluster.plane.ca.cert + ca.cert },
    },
  );
  await until('the new CA', async () => (await server.get('/healthz', caller)).status === 200);
});

test('with the API server away, known callers are served and new ones get 503', async (context) => {
  const server = await cluster.startKubelet(context, 'alone', { limits: { clientCaReloadMs: 50 } });
  await cluster.plane.stopApiServer();
  await until('a failed reload', () => server.logged.some(({ msg }) => msg.includes('client CA')));
  assert.equal((await server.get('/healthz')).status, 200);
  assert.equal((await server.get('/healthz', { headers: { authorization: 'Bearer new' } })).status, 503);
});

test.run();
