import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, readFileSync, statSync } from 'node:fs';
import { createServer } from 'node:https';
import { execFileSync } from 'node:child_process';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import type { TLSSocket } from 'node:tls';
import * as assert from 'uvu/assert';
import { type Binaries, findBinaries } from '../../src/dev/binaries.ts';
import { type ControlPlane, startControlPlane } from '../../src/dev/control-plane.ts';
import { createSigningRequest, selfSignedCertificate } from '../../src/pki/certificates.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite('local control plane');
const directory = scratchDirectory();
let binaries: Binaries;
let cluster: ControlPlane;

const kubectl = (line: string) => cluster.kubectl(line.split(' '));
const create = (object: object) => cluster.kubectl(['create', '-f', '-'], { input: JSON.stringify(object) });
const failureOf = (promise: Promise<unknown>) =>
  promise.then(
    () => 'it succeeded',
    (error) => error.message,
  );

/** The command lines, each after its pid, of the processes that were given files in that directory. */
function processesIn(path: string) {
  const all = execFileSync('ps', ['-A', '-ww', '-o', 'pid=,args='], { encoding: 'utf8' }).split('\n');
  return all.filter((line) => line.includes(path));
}

function processOf(program: string) {
  const line = processesIn(directory).find((each) => each.trim().split(/ +/)[1] === program);
  assert.ok(line, `${program} is running`);
  return line;
}

test.before(async ({ defer }) => {
  binaries = await findBinaries();
  cluster = await startControlPlane({ directory, binaries });
  defer(() => cluster.stop());
});

test('it is usable as soon as it has started, through a private kubeconfig', async () => {
  assert.is(await kubectl('get serviceaccount default -o name'), 'serviceaccount/default\n');
  const { data } = JSON.parse(
    await kubectl('-n kube-system get configmap extension-apiserver-authentication -o json'),
  );
  assert.is(data['client-ca-file'], cluster.ca.cert);
  assert.is(readFileSync(cluster.caFile, 'utf8'), cluster.ca.cert);
  assert.match(data['requestheader-allowed-names'], 'front-proxy-client');
  assert.is(cluster.kubeconfig, join(directory, 'kubeconfig'));
  assert.is(statSync(cluster.kubeconfig).mode & 0o777, 0o600);
});

test("kubectl's failure is its standard error", async () => {
  assert.is(
    await failureOf(kubectl('get pod absent')),
    'Error from server (NotFound): pods "absent" not found',
  );
});

test('a service account gets its own identity and no permissions', async () => {
  await kubectl('create serviceaccount probe');
  const account = { namespace: 'default', name: 'probe', file: join(directory, 'probe.kubeconfig') };
  const server = cluster.server.replace('127.0.0.1', 'localhost');
  const file = await cluster.writeServiceAccountKubeconfig({ ...account, server });
  assert.match(readFileSync(file, 'utf8'), server);
  assert.match(
    await failureOf(cluster.kubectl([`--kubeconfig=${file}`, 'get', 'nodes'])),
    'User "system:serviceaccount:default:probe" cannot list',
  );
  assert.match(await failureOf(cluster.writeServiceAccountKubeconfig({ ...account, name: 'absent' })), '404');
});

test('an approved serving request is signed by the cluster CA', async () => {
  const subject = { commonName: 'system:node:any', organizations: ['system:nodes'], hosts: ['127.0.0.1'] };
  await create({
    apiVersion: 'certificates.k8s.io/v1',
    kind: 'CertificateSigningRequest',
    metadata: { name: 'serving' },
    spec: {
      request: btoa((await createSigningRequest(subject)).request),
      signerName: 'kubernetes.io/kubelet-serving',
      usages: ['digital signature', 'server auth'],
    },
  });
  await kubectl('certificate approve serving');
  const issued = await until('a certificate', () =>
    kubectl('get csr serving -o jsonpath={.status.certificate}'),
  );
  assert.ok(new X509Certificate(atob(issued)).verify(new X509Certificate(cluster.ca.cert).publicKey));
});

test("a Job's pod is scheduled, and its logs are fetched by a client with only kubelet permissions", async ({
  defer,
}) => {
  const pair = await selfSignedCertificate({ commonName: 'kubelet', hosts: ['127.0.0.1'] });
  const kubelet = createServer({ ...pair, ca: cluster.ca.cert, requestCert: true }, (request, response) => {
    response.setHeader('connection', 'close');
    response.end(JSON.stringify((request.socket as TLSSocket).getPeerCertificate().subject));
  });
  await once(kubelet.listen(0, '127.0.0.1'), 'listening');
  defer(() => kubelet.close());
  await create({
    apiVersion: 'v1',
    kind: 'Node',
    metadata: { name: 'one' },
    status: {
      capacity: { pods: '1' },
      conditions: [{ type: 'Ready', status: 'True' }],
      addresses: [{ type: 'InternalIP', address: '127.0.0.1' }],
      daemonEndpoints: { kubeletEndpoint: { Port: (kubelet.address() as AddressInfo).port } },
    },
  });
  await kubectl('create job hello --image=host');
  await until('the pod to be scheduled', () =>
    kubectl('get pods --field-selector=spec.nodeName=one -o name'),
  );

  const caller = JSON.parse(await kubectl('logs job/hello'));
  assert.equal(Object.keys(caller), ['CN']);
  assert.is(await kubectl(`auth can-i create nodes --subresource=proxy --as=${caller.CN}`), 'yes\n');
  assert.match(await failureOf(kubectl(`get secrets --as=${caller.CN}`)), 'Forbidden');
});

test('etcd listens only in a directory that other users cannot enter', () => {
  const urls = [...processOf(binaries.etcd).matchAll(/--listen-\w+-urls=(\w+):\/\/(\S+)/g)];
  assert.equal(
    urls.map(([, scheme]) => scheme),
    ['unix', 'unix'],
  );
  const home = join(directory, 'control-plane', 'etcd');
  for (const [, , name] of urls) assert.ok(statSync(join(home, name!)).isSocket(), name);
  assert.is(statSync(home).mode & 0o777, 0o700);
});

test('a second control plane in the same directory is refused and harms nothing', async () => {
  assert.match(await failureOf(startControlPlane({ directory, binaries })), 'already running');
  assert.ok(existsSync(cluster.caFile));
  assert.is(await kubectl('get --raw /readyz'), 'ok');
});

test('a part that cannot start gives its log, and takes the others with it', async () => {
  const other = scratchDirectory();
  const flags = { apiServer: ['--no-such-flag'] };
  const message = await failureOf(startControlPlane({ directory: other, binaries, flags }));
  assert.match(message, /^kube-apiserver exited with code 1[^]*unknown flag: --no-such-flag/);
  assert.equal(processesIn(other), []);
});

test('an aborted start leaves nothing running', async () => {
  const other = scratchDirectory();
  const abort = new AbortController();
  const failure = failureOf(startControlPlane({ directory: other, binaries, signal: abort.signal }));
  await until('the API server to run', () =>
    processesIn(other).some((line) => line.includes(binaries.apiServer)),
  );
  abort.abort(new Error('changed my mind'));
  assert.is(await failure, 'changed my mind');
  assert.equal(processesIn(other), []);
});

test('the API server comes back from an outage with its data', async () => {
  await kubectl('create configmap kept');
  await cluster.stopApiServer();
  assert.match(await failureOf(kubectl('get configmap kept')), 'refused');
  await cluster.startApiServer();
  assert.is(await kubectl('get configmap kept -o name'), 'configmap/kept\n');
  assert.is(await Promise.race([cluster.failed, Promise.resolve('no failure')]), 'no failure');
});

test('a part that dies is reported, and stopping twice ends the rest for good', async () => {
  process.kill(parseInt(processOf(binaries.scheduler)), 'SIGKILL');
  assert.match((await cluster.failed).message, /^kube-scheduler was killed by SIGKILL/);
  await Promise.all([cluster.stop(), cluster.stop()]);
  await failureOf(cluster.startApiServer());
  assert.equal(processesIn(directory), []);
  assert.not(existsSync(cluster.caFile));
  assert.ok(statSync(join(directory, 'logs', 'kube-apiserver.log')).size > 0);
});

test.run();
