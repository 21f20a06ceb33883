import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';
import { resetConnection } from '../../src/protocol/reset-connection.ts';
import type { Context } from './suite.ts';

export type TcpProxy = Awaited<ReturnType<typeof startProxy>>;

/** A loopback link that a test can cut, freeze, slow down and measure. */
export async function startProxy({ defer }: Context, targetPort: number, host = '127.0.0.1') {
  const sockets = new Set<Socket>();
  const link = {
    port: 0,
    /** Bytes towards the target, and back. */
    bytes: { up: 0, down: 0 },
    /** Pieces in which they came, both ways. On an idle link each is one TCP segment. */
    segments: 0,
    connections: 0,
    isDown: false,
    /** Holds back each chunk of new connections for this long, in each direction. */
    delayMs: 0,
    /** Resets the open connections; new ones get through. */
    reset() {
      for (const socket of sockets) resetConnection(socket);
    },
    cut() {
      link.isDown = true;
      link.reset();
    },
    restore() {
      link.isDown = false;
    },
    /** The open connections go silent without closing, as behind a NAT that forgot them. */
    freeze() {
      for (const socket of sockets) socket.removeAllListeners('data').removeAllListeners('end').pause();
    },
  };

  function relay(from: Socket, to: Socket, direction: 'up' | 'down') {
    const { delayMs } = link;
    const later = (step: () => unknown) => (delayMs ? setTimeout(step, delayMs) : step());
    sockets.add(from);
    from.on('data', (chunk) => {
      link.bytes[direction] += chunk.length;
      link.segments++;
      later(() => to.write(chunk) || from.pause());
    });
    to.on('drain', () => from.resume());
    from.on('end', () => later(() => to.end()));
    from.on('error', () => to.destroy());
    from.on('close', () => sockets.delete(from));
  }

  const server = createServer({ allowHalfOpen: true, noDelay: true }, (near) => {
    if (link.isDown) return resetConnection(near);
    link.connections++;
    const far = connect({ host: '127.0.0.1', port: targetPort, allowHalfOpen: true, noDelay: true });
    relay(near, far, 'up');
    relay(far, near, 'down');
  });
  await once(server.listen(0, host), 'listening');
  link.port = (server.address() as AddressInfo).port;
  defer(() => {
    for (const socket of sockets) socket.destroy();
    server.close();
  });
  return link;
}
