import { once } from 'node:events';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { connect, type AddressInfo } from 'node:net';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { parse } from 'yaml';
import { KubeClient } from '../../src/kube/client.ts';
import { Credentials } from '../../src/kube/credentials.ts';
import { execInPod } from '../../src/kube/exec.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { linesOf } from '../support/processes.ts';
import { run } from '../support/motelet.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { suite, type Context } from '../support/suite.ts';
import { rejection } from '../support/wire-fleet.ts';

const test = suite('a kubeconfig, beside kubectl');
const V1 = 'client.authentication.k8s.io/v1';
const REVIEWS = '/apis/authentication.k8s.io/v1/selfsubjectreviews';
const ACCOUNT = 'system:serviceaccount:kube-public:default';
const failure = async (attempt: Promise<unknown>) => (await rejection(attempt)).message;
let fleet: Fleet;
let cluster: Record<string, string>;
let admin: Record<string, string>;
let token: string;

test.before(async (context) => {
  fleet = await startFleet(context);
  const { clusters, users } = parse(readFileSync(fleet.plane.kubeconfig, 'utf8'));
  cluster = clusters[0].cluster;
  admin = users[0].user;
  const file = join(fleet.directory, 'account');
  await fleet.plane.writeServiceAccountKubeconfig({ namespace: 'kube-public', name: 'default', file });
  token = parse(readFileSync(file, 'utf8')).users[0].user.token;
});

function setUp({ defer }: Context, user: object, files: Record<string, string> = {}, more: object = {}) {
  const directory = scratchDirectory();
  const path = (name: string) => join(directory, name);
  const kubeconfig = path('config');
  const config = JSON.stringify({
    clusters: [{ name: 'c', cluster: { ...cluster, ...more } }],
    users: [{ name: 'u', user }],
    contexts: [{ name: 'x', context: { cluster: 'c', user: 'u' } }],
    'current-context': 'x',
  });
  for (const [name, text] of Object.entries({ ...files, config }))
    writeFileSync(path(name), text, { mode: 0o700 });
  const credentials = Credentials.load({ kubeconfig });
  const client = new KubeClient(credentials);
  defer(() => client.close());
  const ours = async () => (await client.create<any>(REVIEWS, {})).status.userInfo;
  /** Who the API server takes both us and kubectl for. */
  async function both() {
    const flags = [`--kubeconfig=${kubeconfig}`, `--cache-dir=${path('cache')}`];
    const { stdout, stderr } = await run(fleet.binaries.kubectl, [...flags, 'auth', 'whoami', '-ojson']);
    assert.ok(stdout, stderr);
    const user = await ours();
    assert.equal(user, JSON.parse(stdout).status.userInfo);
    return user;
  }
  return { path, credentials, client, ours, both };
}

const PLUGIN = '#!/bin/sh\ncd "${0%/*}"; printf "%s\\n" "$KUBERNETES_EXEC_INFO" >> "$1$SUFFIX"; cat answer';
const exec = {
  apiVersion: V1,
  command: './plugin',
  args: ['runs'],
  env: [{ name: 'SUFFIX', value: '.log' }],
  interactiveMode: 'IfAvailable',
};
const answer = (status: object, apiVersion = V1) =>
  JSON.stringify({ kind: 'ExecCredential', apiVersion, status });

test('tokenFile is found beside the kubeconfig, wins over token, and is read again', async (context) => {
  for (const user of [{ tokenFile: 'token' }, { tokenFile: 'token', token: 'stale' }])
    assert.is((await setUp(context, user, { token: `${token}\n` }).both()).username, ACCOUNT);
  assert.is((await setUp(context, { tokenFile: 'missing', token }).both()).username, ACCOUNT);
  assert.match(await failure(setUp(context, { tokenFile: 'missing' }).ours()), /tokenFile.*missing/);

  const { ours, path, credentials } = setUp(context, { tokenFile: 'token' }, { token: 'stale' });
  assert.match(await failure(ours()), 'Unauthorized');
  writeFileSync(path('token'), token);
  assert.is((await ours()).username, ACCOUNT);
  rmSync(path('token'));
  credentials.invalidate();
  assert.is((await ours()).username, ACCOUNT);
});

test('every impersonation field reaches the API server', async (context) => {
  const extra = { 'example.com/team (a)': ['x', 'y'], scopes: ['100%'] };
  const user = { ...admin, as: 'Zoë 李', 'as-uid': '7', 'as-groups': ['a,b', 'ü'], 'as-user-extra': extra };
  assert.equal(await setUp(context, user).both(), {
    username: 'Zoë 李',
    uid: '7',
    groups: ['a,b', 'ü', 'system:authenticated'],
    extra,
  });
  assert.throws(() => setUp(context, { ...admin, 'as-groups': ['a'] }), /without "as"/);
});

test('a read, a watch, an upgrade and an exec are all impersonated', async (context) => {
  const answers = (groups: string[]) => {
    const { client, credentials } = setUp(context, { ...admin, as: 'Zoë', 'as-groups': groups });
    const pods = '/api/v1/namespaces/default/pods';
    const calls = [
      client.get(`${pods}/absent`),
      client.stream(`${pods}?watch=1`, { silenceMs: 30_000 }).then((watch) => {
        watch.destroy();
        throw new Error('watched');
      }),
      client.upgrade(`${pods}/absent/portforward`, 'portforward.k8s.io'),
      execInPod(credentials, { namespace: 'default', name: 'absent', container: 'a' }, ['true']),
    ];
    return Promise.all(calls.map((call) => failure(call)));
  };
  for (const each of await answers(['nobody'])) assert.match(each, 'User "Zoë" cannot');
  for (const each of await answers(['nobody', 'system:masters'])) assert.match(each, /not found|watched/);
});

test('a plugin is told what kubectl tells it, and gives a token or a certificate', async (context) => {
  const certificate = {
    clientCertificateData: atob(admin['client-certificate-data']!),
    clientKeyData: atob(admin['client-key-data']!),
  };
  const more = {
    'certificate-authority-data': undefined,
    'certificate-authority': 'ca',
    'tls-server-name': 'localhost',
    'disable-compression': true,
    extensions: [{ name: 'client.authentication.k8s.io/exec', extension: { audience: 'a' } }],
  };
  for (const [status, fields] of [
    [{ token }, { apiVersion: `${V1}beta1`, interactiveMode: undefined }],
    [certificate, { apiVersion: V1, provideClusterInfo: true }],
  ] as const) {
    const ca = atob(cluster['certificate-authority-data']!);
    const files = { plugin: PLUGIN, answer: answer(status, fields.apiVersion), ca };
    const { both, path } = setUp(context, { exec: { ...exec, ...fields } }, files, more);
    assert.is((await both()).username === ACCOUNT, 'token' in status);
    const told = linesOf(path('runs.log'))
      .filter(Boolean)
      .map((line) => JSON.parse(line));
    assert.equal(told.slice(1), [told[0]]);
  }
});

test('a plugin runs again only once its credential is refused or has expired', async (context) => {
  const { ours, path, credentials } = setUp(
    context,
    { exec },
    { plugin: PLUGIN, answer: answer({ token: 'x' }) },
  );
  assert.match(await failure(ours()), 'Unauthorized');
  writeFileSync(path('answer'), answer({ token }));
  await Promise.all([ours(), ours()]);
  await ours();
  assert.is(linesOf(path('runs.log')).length, 2);
  writeFileSync(path('answer'), answer({ token, expirationTimestamp: '2020-01-01T00:00:00Z' }));
  credentials.invalidate();
  await ours();
  await ours();
  assert.is(linesOf(path('runs.log')).length, 4);
  assert.is((await setUp(context, { token, exec: { ...exec, command: 'false' } }).both()).username, ACCOUNT);
});

test("a plugin's failure is named, and its output is not shown", async (context) => {
  for (const [fields, printed, problem] of [
    [{ command: './absent', installHint: 'Install\nit.' }, '', /absent failed.*Install it\.$/],
    [{ command: 'false' }, '', /exit code 1$/],
    [{}, 'secret', /no valid ExecCredential$/],
    [{}, answer({ token }, `${V1}beta1`), /apiVersion is not/],
    [{}, answer({}), /must give a token/],
  ] as const) {
    const { ours } = setUp(context, { exec: { ...exec, ...fields } }, { plugin: PLUGIN, answer: printed });
    assert.match(await failure(ours()), problem);
  }
});

test('proxy-url carries all of it, and an http:// server gets no credential', async (context) => {
  let tunnels = 0;
  const server = createServer((request, response) => response.end(JSON.stringify(request.headers)));
  server.on('connect', (_, socket) => {
    tunnels++;
    const upstream = connect(Number(new URL(fleet.plane.server).port), '127.0.0.1');
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    for (const each of [socket, upstream]) {
      each.on('error', () => {});
      context.defer(() => each.destroy());
    }
    socket.pipe(upstream).pipe(socket);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  context.defer(() => void server.close());
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const proxied = setUp(context, { ...admin, as: 'a', 'as-groups': ['b'] }, {}, { 'proxy-url': url });
  assert.equal((await proxied.ours()).groups, ['b', 'system:authenticated']);
  assert.is(tunnels, 1);
  const headers = await setUp(context, { token, as: 'a' }, {}, { server: url }).client.get<any>('/');
  assert.equal([headers.authorization, headers['impersonate-user']], [undefined, 'a']);
});

test.run();
