import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';
import { resetConnection } from '../../src/protocol/reset-connection.ts';
import type { LinkShape } from './slow-link.ts';
import type { Context } from './suite.ts';

export type TcpProxy = Awaited<ReturnType<typeof startProxy>>;

/** A loopback link that a test can cut, freeze, stall, half close, slow down and measure. */
export async function startProxy({ defer }: Context, targetPort: number, host = '127.0.0.1') {
  const sockets = new Set<Socket>();
  /** Those that lead to the target. */
  const farSockets = new WeakSet<Socket>();
  /** What waits for the end of a stall, in order. */
  let stalled: (() => unknown)[] | undefined;
  let trap: { isLost: (chunk: Buffer) => boolean; sprung: () => void } | undefined;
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
    /** While it is set, all connections are this slow. */
    shape: undefined as LinkShape | undefined,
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
    /** Freezes at the first chunk towards the target that passes the check, which is lost too. Resolves then. */
    freezeAt: (isLost: (chunk: Buffer) => boolean) =>
      new Promise<void>((sprung) => (trap = { isLost, sprung })),
    /** Nothing arrives, also on new connections, until the result is called. That returns how many pieces came late. */
    stall() {
      const held: NonNullable<typeof stalled> = (stalled = []);
      return () => {
        stalled = undefined;
        for (const step of held) step();
        return held.length;
      };
    },
    /** Resets one end of the open connections, and leaves the other waiting in silence. Returns how many there were. */
    closeOnly(end: 'near' | 'far') {
      const open = [...sockets].filter((socket) => socket.listenerCount('data') > 0);
      const closing = open.filter((socket) => farSockets.has(socket) === (end === 'far'));
      for (const socket of open) {
        socket.removeAllListeners('data').removeAllListeners('end').removeAllListeners('error');
        socket.on('error', () => {});
      }
      for (const socket of closing) resetConnection(socket);
      return closing.length;
    },
  };

  function relay(from: Socket, to: Socket, direction: 'up' | 'down') {
    const { delayMs } = link;
    const deliver = (step: () => unknown) => (stalled ? stalled.push(step) : step());
    const queue: (() => unknown)[] = [];
    let busyUntil = 0;
    function later(step: () => unknown, bytes = 0) {
      const { bitsPerSecond = Infinity, roundTripMs = 0 } = link.shape ?? {};
      busyUntil = Math.max(busyUntil, performance.now()) + (bytes * 8000) / bitsPerSecond;
      const waitMs = link.shape ? busyUntil - performance.now() + roundTripMs / 2 : delayMs;
      if (waitMs === 0 && queue.length === 0) return deliver(step);
      // Whichever timer fires, the oldest goes first.
      queue.push(step);
      return setTimeout(() => deliver(queue.shift()!), waitMs);
    }
    sockets.add(from);
    from.on('data', (chunk) => {
      if (direction === 'up' && trap?.isLost(chunk)) {
        trap.sprung();
        trap = undefined;
        return link.freeze();
      }
      link.bytes[direction] += chunk.length;
      link.segments++;
      later(() => to.write(chunk) || from.pause(), chunk.length);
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
    farSockets.add(far);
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
