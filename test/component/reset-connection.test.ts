import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';
import * as assert from 'uvu/assert';
import { resetConnection } from '../../src/protocol/reset-connection.ts';
import { suite, type Context } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite('resetting a connection', { timeoutMs: 20_000 });

async function dial({ defer }: Context) {
  const server = createServer({ allowHalfOpen: true }, (peer) => {
    peer.on('error', () => {});
    defer(() => peer.destroy());
  });
  defer(() => server.close());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return { server, socket: connect((server.address() as AddressInfo).port, '127.0.0.1') };
}

async function connected(context: Context) {
  const { server, socket } = await dial(context);
  const [[peer]] = await Promise.all([once(server, 'connection'), once(socket, 'connect')]);
  return { socket, peer: peer as Socket };
}

test('the peer sees a reset, also where an end would hide unsent bytes', async (context) => {
  for (const unsent of [undefined, Buffer.alloc(64 << 20)]) {
    const { socket, peer } = await connected(context);
    if (unsent) socket.end(unsent);
    resetConnection(socket);
    // Behind unread bytes, only a writer is told of a reset.
    await until('an error', () => (unsent && peer.write('late'), peer.errored));
    assert.match(String(peer.errored), /ECONNRESET|EPIPE/);
  }
});

test('a socket closes at each stage of its own end', async (context) => {
  const stages = [
    () => undefined,
    () => new Promise((resolve) => process.nextTick(resolve)),
    (socket: Socket) => once(socket, 'finish'),
  ];
  for (const stage of stages) {
    const { socket } = await connected(context);
    await stage(socket.end());
    resetConnection(socket);
    assert.equal(await once(socket, 'close'), [false]);
  }
});

test('so does one that was ended while it connects', async (context) => {
  const { socket } = await dial(context);
  await new Promise((resolve) => (socket.end(), process.nextTick(resolve)));
  resetConnection(socket);
  assert.equal(await once(socket, 'close'), [false]);
});

test.run();
