import assert from 'node:assert/strict';
import { createCipheriv, createHash } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';
import { join } from 'node:path';
import { buffer, text } from 'node:stream/consumers';
import { WebSocket } from 'ws';
import { RequestError, type PodHandle } from '../../src/kubelet/backend.ts';
import { resetConnection } from '../../src/protocol/reset-connection.ts';
import { startKubeletCluster, type Kubelet, type KubeletCluster } from '../support/kubelet-cluster.ts';
import { localBackend } from '../support/local-backend.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { suite, type Context } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite('kubelet server: exec, attach and port-forward');
const LARGE = createCipheriv('aes-128-ctr', Buffer.alloc(16), Buffer.alloc(16)).update(
  Buffer.alloc(16 << 20),
);
const sha256 = (bytes: Buffer) => createHash('sha256').update(bytes).digest('hex');
const local = localBackend({ nodeName: 'a' }).pod('', '')!;

let cluster: KubeletCluster;
let kubelet: Kubelet;
let overrides: Partial<PodHandle> = {};

test.before(async (context) => {
  cluster = await startKubeletCluster(context);
  const backend = { pod: () => ({ ...local, ...overrides }), node: () => undefined };
  kubelet = await cluster.startKubelet(context, 'a', { backend });
});
test.afterEach(() => (overrides = {}));

async function listen({ defer }: Context, serve: (socket: Socket) => void) {
  const server = createServer({ allowHalfOpen: true }, (socket) => serve(socket.on('error', () => {})));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  defer(() => server.close());
  return { server, port: (server.address() as AddressInfo).port };
}

// Over SPDY only. Through the API server's WebSocket translator this sometimes fails, as the manual says.
test('a command that leaves its input unread keeps its output and exit code', async (context) => {
  const command = ['sh', '-c', 'head -c 3000000; exit 3'];
  const { stdout, code } = await cluster.kubectl(context, ['exec', '-i', 'a', '--', ...command], {
    env: { KUBECTL_REMOTE_COMMAND_WEBSOCKETS: 'false' },
    input: LARGE,
  });
  assert.deepEqual([sha256(stdout), code], [sha256(LARGE.subarray(0, 3_000_000)), 3]);
});

for (const webSockets of ['true', 'false']) {
  const env = { KUBECTL_REMOTE_COMMAND_WEBSOCKETS: webSockets, KUBECTL_PORT_FORWARD_WEBSOCKETS: webSockets };
  const via = webSockets === 'true' ? 'WebSocket' : 'SPDY';
  const kubectl = (context: Context, args: string[], input?: Buffer | string) =>
    cluster.kubectl(context, args, { env, input });

  test(`${via}: exec carries stdin, its end, both outputs and the exit code`, async (context) => {
    const result = await kubectl(
      context,
      ['exec', '-i', 'a', '--', 'sh', '-c', 'cat; echo err >&2; exit 7'],
      'in',
    );
    assert.equal(String(result.stdout), 'in');
    assert.equal(result.stderr, 'err\ncommand terminated with exit code 7\n');
    assert.equal(result.code, 7);
  });

  test(`${via}: a large transfer arrives whole, both ways at once`, async (context) => {
    const { stdout, code } = await kubectl(context, ['exec', '-i', 'a', '--', 'cat'], LARGE);
    assert.deepEqual([sha256(stdout), code], [sha256(LARGE), 0]);
  });

  test(`${via}: cp copies a directory there and back`, async (context) => {
    const [source, remote, back] = ['source', 'remote', 'back'].map((name) => join(scratchDirectory(), name));
    mkdirSync(source!);
    writeFileSync(join(source!, 'file'), LARGE);
    assert.equal((await kubectl(context, ['cp', source!, `a:${remote}`])).code, 0);
    assert.equal((await kubectl(context, ['cp', `a:${remote}`, back!])).code, 0);
    assert.equal(sha256(readFileSync(join(back!, 'file'))), sha256(LARGE));
  });

  test(`${via}: attach carries input, output and the exit code`, async (context) => {
    const { stdout, code } = await kubectl(context, ['attach', '-i', '-q', 'a'], 'echo attached; exit 4\n');
    assert.deepEqual([String(stdout), code], ['attached\n', 4]);
  });

  test(`${via}: kubectl shows a refusal, and a failure midway`, async (context) => {
    overrides.exec = () => {
      throw new RequestError('forbidden', 'add exec to --allow');
    };
    assert.match((await kubectl(context, ['exec', 'a', '--', 'true'])).stderr, /add exec to --allow/);
    overrides.exec = () => async (streams) => {
      streams.stdout!.write(LARGE);
      throw new RequestError('unavailable', 'the device has gone');
    };
    const { stdout, stderr, code } = await kubectl(context, ['exec', 'a', '--', 'true']);
    assert.match(stderr, /the device has gone/);
    assert.deepEqual([stdout.length, code], [LARGE.length, 1]);
  });

  test(`${via}: killing kubectl aborts the command`, async (context) => {
    let running: AbortSignal | undefined;
    overrides.exec = () => (streams, signal) => local.exec('', ['sleep', '600'])(streams, (running = signal));
    const { child } = cluster.spawnKubectl(context, ['exec', 'a', '--', 'true'], env);
    await until('the command to start', () => running);
    child.kill('SIGKILL');
    await until('the abort', () => running!.aborted);
  });

  test(`${via}: port-forward half-closes, carries many connections and outlives a failed one`, async (context) => {
    const hasher = await listen(context, (socket) => {
      const hash = createHash('sha256');
      socket.on('data', (bytes) => hash.update(bytes)).on('end', () => socket.end(hash.digest('hex')));
    });
    const greeter = await listen(context, (socket) => socket.resume().end(LARGE));
    const broken = await listen(context, resetConnection);
    const ports = [hasher, greeter, broken].map(({ port }) => port);
    const { child } = cluster.spawnKubectl(
      context,
      ['port-forward', '--address=127.0.0.1', 'a', ...ports.map((port) => `:${port}`)],
      env,
    );
    let printed = '';
    child.stdout.on('data', (bytes) => (printed += bytes));
    const [toHasher, toGreeter, toBroken] = await Promise.all(
      ports.map((port) =>
        until('a local port', () => Number(new RegExp(`:(\\d+) -> ${port}\n`).exec(printed)?.[1])),
      ),
    );
    const dial = (port?: number) => connect({ host: '127.0.0.1', port: port! });

    assert.equal(await text(dial(toBroken)), '');
    assert.equal(sha256(await buffer(dial(toGreeter))), sha256(LARGE));
    const payloads = Array.from({ length: 40 }, (_, index) => LARGE.subarray(0, index * 20_000));
    const answers = await Promise.all(payloads.map((payload) => text(dial(toHasher).end(payload))));
    assert.deepEqual(answers, payloads.map(sha256));
  });

  test(`${via}: a shutdown fails open commands with its reason`, async (context) => {
    const name = `stopping-${webSockets}`;
    const stopping = await cluster.startKubelet(context, name);
    const { child, exited } = cluster.spawnKubectl(
      context,
      ['exec', name, '--', 'sh', '-c', 'echo up; exec sleep 600'],
      env,
    );
    await once(child.stdout, 'data');
    await stopping.stop();
    const { code, stderr } = await exited;
    assert.match(stderr, /the gateway is shutting down/);
    assert.equal(code, 1);
  });
}

/** The API server translates v5 into SPDY, and passes older protocols through to us. */
function openWebSocket({ defer }: Context, path: string, protocol: string) {
  const url = `${cluster.plane.server.replace('https', 'wss')}/api/v1/namespaces/default/pods/a/${path}`;
  const socket = new WebSocket(url, protocol, { ca: cluster.plane.ca.cert, ...cluster.master });
  defer(() => socket.terminate());
  const channels: string[] = [];
  socket.on(
    'message',
    (bytes: Buffer) => (channels[bytes[0]!] = (channels[bytes[0]!] ?? '') + bytes.toString('latin1', 1)),
  );
  return { socket, channels };
}

for (const protocol of ['v4.channel.k8s.io', 'v5.channel.k8s.io']) {
  test(`${protocol}: terminal sizes reach the backend`, async (context) => {
    overrides.exec = () => (streams) =>
      new Promise((resolve) =>
        streams.onResize(({ columns, rows }) => {
          streams.stdout!.write(`${columns}x${rows} ${streams.tty};`);
          if (rows === 50) resolve(5);
        }),
      );
    const { socket, channels } = openWebSocket(context, 'exec?command=sh&stdout=true&tty=true', protocol);
    await once(socket, 'open');
    socket.send(Buffer.from('\x04{"Width":80,"Height":24}'));
    socket.send(Buffer.from('\x04{"width":132,"height":50}\n'));
    await once(socket, 'close');
    assert.equal(channels[1], '80x24 true;132x50 true;');
    assert.deepEqual(JSON.parse(channels[3]!).details.causes, [{ reason: 'ExitCode', message: '5' }]);
  });
}

test('a WebSocket port-forward is passed through', async (context) => {
  const { port } = await listen(context, (socket) =>
    socket.once('data', (bytes) => socket.end(`got ${String(bytes)}`)),
  );
  const { socket, channels } = openWebSocket(context, `portforward?ports=${port}`, 'v4.channel.k8s.io');
  await once(socket, 'open');
  socket.send(Buffer.from('\x00it'));
  await once(socket, 'close');
  const prefix = String.fromCharCode(port & 0xff, port >> 8);
  assert.deepEqual(channels, [`${prefix}got it`, prefix]);
});

test('an exec is logged with who and where, but not with its arguments', async (context) => {
  await cluster.kubectl(context, ['exec', 'a', '--', 'echo', 'a-secret']);
  const { kind, caller, pod, container, device } = kubelet.logged.findLast(
    ({ msg }) => msg === 'stream opened',
  );
  assert.deepEqual([kind, pod, container, device], ['exec', 'default/a', 'main', 'local/a']);
  assert.match(caller, /kubelet/);
  assert.doesNotMatch(JSON.stringify(kubelet.logged), /a-secret/);
});

test.run();
