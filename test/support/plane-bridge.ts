// Joins a lent control plane to a test in a network of its own, over Unix sockets. A port has one number on both sides.
import { once } from 'node:events';
import { connect, createServer, type ListenOptions, type NetConnectOpts, type Socket } from 'node:net';
import { claimPort, freePort } from '../../src/dev/ports.ts';

type End = ListenOptions & NetConnectOpts;

export interface Bridge {
  apiServer: { port: number; path: string };
  kubelet: { port: number; path: string };
}

const loopback = (port: number) => ({ host: '127.0.0.1', port });

async function relay(from: End, to: End, signal: AbortSignal) {
  const options = { allowHalfOpen: true, noDelay: true };
  const sockets = new Set<Socket>();
  function pipe(source: Socket, target: Socket) {
    sockets.add(source);
    source.on('error', () => target.destroy()).on('close', () => sockets.delete(source));
    source.pipe(target);
  }
  const server = createServer(options, (near) => {
    const far = connect({ ...to, ...options });
    pipe(near, far);
    pipe(far, near);
  });
  signal.addEventListener('abort', () => sockets.forEach((socket) => socket.destroy()));
  await once(server.listen({ ...from, signal }), 'listening', { signal });
}

/** The runner's half. The sockets' paths begin with `prefix`. */
export async function offerBridge(server: string, prefix: string, signal: AbortSignal): Promise<Bridge> {
  const apiServer = { port: Number(new URL(server).port), path: `${prefix}-api` };
  const kubelet = { port: await freePort(), path: `${prefix}-kubelet` };
  await relay({ path: apiServer.path }, loopback(apiServer.port), signal);
  await relay(loopback(kubelet.port), { path: kubelet.path }, signal);
  return { apiServer, kubelet };
}

/** The test's half. Resolves to false if one of the ports is taken on this side. */
export async function joinBridge({ apiServer, kubelet }: Bridge, signal: AbortSignal) {
  const claims = await Promise.allSettled([apiServer.port, kubelet.port].map(claimPort));
  if (claims.some(({ status }) => status === 'rejected')) return false;
  await relay(loopback(apiServer.port), { path: apiServer.path }, signal);
  await relay({ path: kubelet.path }, loopback(kubelet.port), signal);
  return true;
}
