import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, utimesSync, writeFileSync } from 'node:fs';
import { createServer, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { dirname, join } from 'node:path';
import * as assert from 'uvu/assert';
import { findBinaries, MissingProgramError } from '../../src/dev/binaries.ts';
import { downloadVerified } from '../../src/dev/download.ts';
import { ETCD_RELEASE, KUBERNETES_RELEASE } from '../../src/dev/official-releases.ts';
import { binariesIn } from '../../src/dev/programs.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { type Context, suite } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite('finding the control plane programs');

const ARCHITECTURE = process.arch === 'x64' ? 'amd64' : process.arch;
const KUBERNETES = ['kube-apiserver', 'kube-controller-manager', 'kube-scheduler', 'kubectl'];
const KUBERNETES_PATH = `/kubernetes/${KUBERNETES_RELEASE}/bin/linux/${ARCHITECTURE}`;
const KUBECTL_PATH = `${KUBERNETES_PATH}/kubectl`;

const sha256 = (data: Buffer) => createHash('sha256').update(data).digest('hex');
const failureOf = (promise: Promise<unknown>) =>
  promise.then(
    () => new Error('it succeeded'),
    (error) => error,
  );

function writeScript(directory: string, name: string, body: string) {
  mkdirSync(directory, { recursive: true });
  writeFileSync(join(directory, name), `#!/bin/sh\n${body}\n`, { mode: 0o755 });
  return directory;
}

/** Scripts that only print a version. */
function programs({ kubernetes = '1.34.1', etcd = '3.4.16', directory = scratchDirectory() } = {}) {
  for (const name of KUBERNETES) writeScript(directory, name, `echo Kubernetes v${kubernetes}`);
  return writeScript(directory, 'etcd', `echo etcd Version: ${etcd}`);
}

/** Gets its prefix as the fifth argument. */
function condaTool(name: string, body: string) {
  return writeScript(scratchDirectory(), name, `PATH=/usr/bin:/bin\n${body}`);
}

function releaseFiles() {
  const release = `etcd-${ETCD_RELEASE}-linux-${ARCHITECTURE}`;
  const directory = programs({ directory: join(scratchDirectory(), release), etcd: '3.6.5' });
  const archive = execFileSync('tar', ['-czf', '-', '-C', dirname(directory), release]);
  const sums = `${'0'.repeat(64)}  etcd-other.zip\n${sha256(archive)}  ${release}.tar.gz\n`;
  const files = new Map<string, Uint8Array | string | ((response: ServerResponse) => void)>();
  files.set(`/etcd/${ETCD_RELEASE}/storage`, archive).set(`/etcd/${ETCD_RELEASE}/SHA256SUMS`, sums);
  files.set(`/etcd/${ETCD_RELEASE}/${release}.tar.gz`, (response) =>
    response.writeHead(302, { location: 'storage' }).end(),
  );
  for (const name of KUBERNETES) {
    const content = readFileSync(join(directory, name));
    files
      .set(`${KUBERNETES_PATH}/${name}`, content)
      .set(`${KUBERNETES_PATH}/${name}.sha256`, sha256(content));
  }
  return files;
}

/** A machine with nothing installed, whose mirrors are a local server. */
async function bareMachine({ defer }: Context) {
  const files = releaseFiles();
  const requests: string[] = [];
  const server = createServer(({ url = '' }, response) => {
    requests.push(url);
    const file = files.get(url);
    if (typeof file === 'function') file(response);
    else response.writeHead(file ? 200 : 404).end(file);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  defer(() => server.close().closeAllConnections());
  const base = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const home = scratchDirectory();
  const cache = join(home, '.cache', 'motelet');
  const mirrors = { MOTELET_KUBE_MIRROR: `${base}/kubernetes/`, MOTELET_ETCD_MIRROR: `${base}/etcd` };
  const find = (env = {}, options = {}) =>
    findBinaries({ env: { PATH: '', HOME: home, ...mirrors, ...env }, ...options });
  return { files, requests, base, cache, find };
}

function linuxTest(name: string, body: (context: Context) => Promise<void>) {
  if (process.platform === 'linux') test(name, body);
  else test.skip(name, 'official server builds exist only for Linux');
}

test('the setting comes before PATH, and a wrong one is an error that is not a skip', async (context) => {
  const { find } = await bareMachine(context);
  const env = { MOTELET_KUBE_BIN: programs(), PATH: programs() };
  assert.equal(await find(env), binariesIn(env.MOTELET_KUBE_BIN));
  rmSync(join(env.MOTELET_KUBE_BIN, 'etcd'));
  const error = await failureOf(find(env));
  assert.match(error.message, /^MOTELET_KUBE_BIN is .* no executable etcd\./);
  assert.not.instance(error, MissingProgramError);
});

test('programs of other versions on PATH are passed over', async (context) => {
  const { find } = await bareMachine(context);
  const wanted = programs();
  const others = [
    programs({ kubernetes: '1.20.2', etcd: '3.3.25' }),
    programs({ kubernetes: '1.35.0', etcd: '2.9.0' }),
  ];
  assert.equal(await find({ PATH: [...others, wanted].join(':') }), binariesIn(wanted));
});

test('conda installs from conda-forge alone, once, into XDG_CACHE_HOME', async (context) => {
  const { find, requests } = await bareMachine(context);
  const calls = join(scratchDirectory(), 'calls');
  const PATH = condaTool('mamba', `echo "$@" >> ${calls}; mkdir "$5"; cp -R ${programs()} "$5/bin"`);
  const env = { PATH, XDG_CACHE_HOME: scratchDirectory() };
  const binaries = await find(env);
  assert.ok(binaries.etcd.startsWith(join(env.XDG_CACHE_HOME, 'motelet')));
  assert.equal(await find(env), binaries);
  assert.match(
    readFileSync(calls, 'utf8'),
    /^create .* --override-channels -c conda-forge kubernetes-server=1.34 kubernetes-client=1.34 etcd\n$/,
  );
  assert.equal(requests, []);
});

test('an abort stops conda, caches nothing and tries nothing else', async (context) => {
  const { find, requests, cache } = await bareMachine(context);
  const started = join(scratchDirectory(), 'started');
  const PATH = condaTool('conda', `mkdir "$5"; touch ${started}; exec sleep 600`);
  const abort = new AbortController();
  const failure = failureOf(find({ PATH }, { signal: abort.signal }));
  await until('conda to start', () => existsSync(started));
  abort.abort();
  assert.is((await failure).name, 'AbortError');
  assert.equal([readdirSync(cache), requests], [[], []]);
});

linuxTest('the official releases are used when conda fails or installs the wrong thing', async (context) => {
  const { find } = await bareMachine(context);
  const failing = condaTool('micromamba', 'echo no network; exit 1');
  const wrong = condaTool('conda', `mkdir "$5"; cp -R ${programs({ etcd: '3.3.0' })} "$5/bin"`);
  const lines: string[] = [];
  const { etcd } = await find(
    { PATH: `${failing}:${wrong}` },
    { progress: (line: string) => lines.push(line) },
  );
  assert.is(execFileSync(etcd, { encoding: 'utf8' }), 'etcd Version: 3.6.5\n');
  assert.match(lines.join('\n'), /no network[^]*no usable etcd[^]*Downloading kube-apiserver/);
});

linuxTest('racing installs end in one cache entry, which is then used offline', async (context) => {
  const { find, files, cache } = await bareMachine(context);
  const results = await Promise.all([find(), find(), find()]);
  files.clear();
  for (const result of results) assert.equal(result, await find());
  assert.is(readdirSync(cache).length, 1);
});

linuxTest('a damaged entry is replaced, and only abandoned installs are cleared away', async (context) => {
  const { find, cache } = await bareMachine(context);
  const { scheduler } = await find();
  rmSync(scheduler);
  for (const name of ['incomplete-old', 'incomplete-busy']) mkdirSync(join(cache, name));
  utimesSync(join(cache, 'incomplete-old'), 0, 0);
  await find();
  assert.ok(existsSync(scheduler));
  assert.equal(
    readdirSync(cache).filter((name) => name.startsWith('incomplete')),
    ['incomplete-busy'],
  );
});

const cutShort = (response: ServerResponse) =>
  response.writeHead(200, { 'content-length': 1000 }).write('#!', () => response.destroy());

for (const [fault, path, content, reason] of [
  ['a wrong checksum', KUBECTL_PATH, '#!/bin/sh\necho v1.34.0', 'does not match its published SHA-256'],
  ['a page in place of a checksum', `${KUBECTL_PATH}.sha256`, '<html>', 'has no SHA-256 for kubectl'],
  ['a cut download', KUBECTL_PATH, cutShort, `${KUBECTL_PATH}: `],
  ['a 404', KUBECTL_PATH, '', 'kubectl: HTTP 404'],
] as const) {
  linuxTest(`${fault} caches nothing and gives one line of advice`, async (context) => {
    const { find, files, cache } = await bareMachine(context);
    files.set(path, content);
    const error = await failureOf(find());
    assert.instance(error, MissingProgramError);
    assert.match(error.message, reason);
    assert.match(error.message, /^[^\n]*Set MOTELET_KUBE_BIN[^\n]*$/);
    assert.equal(readdirSync(cache), []);
  });
}

test('a download that stalls is given up', async (context) => {
  const { files, base } = await bareMachine(context);
  files.set(KUBECTL_PATH, (response) => response.write('#!'));
  const url = base + KUBECTL_PATH;
  const file = join(scratchDirectory(), 'kubectl');
  const error = await failureOf(downloadVerified({ url, checksumUrl: `${url}.sha256`, file, stallMs: 300 }));
  assert.match(error.message, 'no data for 0.3 s');
});

test('a platform without server builds is told so', async (context) => {
  const { find, requests } = await bareMachine(context);
  const { platform } = process;
  Object.defineProperty(process, 'platform', { value: 'darwin' });
  context.defer(() => Object.defineProperty(process, 'platform', { value: platform }));
  const error = await failureOf(find());
  assert.instance(error, MissingProgramError);
  assert.match(error.message, 'no official server builds for darwin');
  assert.equal(requests, []);
});

test.run();
