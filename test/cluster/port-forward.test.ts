import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';
import { buffer, text } from 'node:stream/consumers';
import * as assert from 'uvu/assert';
import { freePort } from '../../src/dev/ports.ts';
import { ARHAT } from '../support/arhat.ts';
import { DEVICE_KINDS, NO_ARHAT, startDevice } from '../support/devices.ts';
import { startFleet, type Fleet } from '../support/fleet.ts';
import { isReady } from '../support/objects.ts';
import { suite, type Context } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite('port-forward');
let fleet: Fleet;

test.before(async (context) => {
  fleet = await startFleet(context);
  for (const kind of DEVICE_KINDS) await startDevice(context, fleet, kind, await fleet.addDevice(kind));
});
if (!ARHAT) test.optional('the same on the real arhat', NO_ARHAT);

async function serve({ defer }: Context, onConnection: (socket: Socket) => unknown, port = 0) {
  const server = createServer({ allowHalfOpen: true }, (socket) => {
    defer(() => socket.destroy());
    onConnection(socket.on('error', () => {}));
  });
  await once(server.listen(port, '127.0.0.1'), 'listening');
  defer(() => server.close());
  return (server.address() as AddressInfo).port;
}

/** Resolves to a function that dials the forwarded port. */
async function forward(context: Context, pod: string, remotePort: number) {
  const kubectl = fleet.spawnKubectl(context, ['port-forward', '--address=127.0.0.1', pod, `:${remotePort}`]);
  const port = Number(/127.0.0.1:(\d+)/.exec(String(await once(kubectl.stdout, 'data')))![1]);
  return () => {
    const socket = connect({ host: '127.0.0.1', port, allowHalfOpen: true });
    context.defer(() => socket.destroy());
    return socket;
  };
}

/** Echoes that many bytes, and closes. */
const echo = (length: number) => (socket: Socket) => {
  let left = length;
  socket.on('data', (chunk) => ((left -= chunk.length) > 0 ? socket.write(chunk) : socket.end(chunk)));
};

for (const node of DEVICE_KINDS) {
  test(`${node}: many connections at once each get their own bytes back`, async (context) => {
    const dial = await forward(context, node, await serve(context, echo(200_000)));
    const payloads = Array.from({ length: 40 }, () => randomBytes(200_000));
    const echoed = payloads.map(async (payload) => {
      const socket = dial();
      socket.write(payload);
      return (await buffer(socket)).equals(payload);
    });
    assert.equal(await Promise.all(echoed), Array(40).fill(true));
  });

  test(`${node}: a reply that comes after the caller's half-close arrives`, async (context) => {
    const port = await serve(context, (socket) =>
      socket.once('data', (word) => setTimeout(() => socket.end(`re: ${String(word)}`), 200)),
    );
    assert.is(await text((await forward(context, node, port))().end('ping')), 're: ping');
  });

  test(`${node}: a port that is closed fails only that connection`, async (context) => {
    const port = await freePort();
    const dial = await forward(context, node, port);
    assert.is(await text(dial()), '');
    await serve(context, (socket) => socket.end('now open'), port);
    assert.is(await text(dial()), 'now open');
  });

  test(`${node}: the device's socket closes when the caller's does`, async (context) => {
    let hasEnded = false;
    const port = await serve(context, (socket) =>
      socket
        .on('end', () => (hasEnded = true))
        .resume()
        .write('hello'),
    );
    const socket = (await forward(context, node, port))();
    await once(socket, 'data');
    socket.destroy();
    await until('the far end to close', () => hasEnded);
    assert.ok(hasEnded);
  });
}

test('on our agent, a server that answers only at the end of its input is heard', async (context) => {
  const port = await serve(context, (socket) => {
    let length = 0;
    socket.on('data', (chunk) => (length += chunk.length)).on('end', () => socket.end(String(length)));
  });
  assert.is(await text((await forward(context, 'agent', port))().end(Buffer.alloc(5_000_000))), '5000000');
});

test('a running pod can be named instead of the host pod', async (context) => {
  await fleet.runPod('server', 'agent', 'sleep 600');
  await fleet.when('pods', 'server', isReady);
  const dial = await forward(context, 'server', await serve(context, (socket) => socket.end('hello')));
  assert.is(await text(dial()), 'hello');
  await fleet.remove('pods', 'server');
  await fleet.gone('pods', 'server');
});

test.run();
