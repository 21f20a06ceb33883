import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import net from 'node:net';
import { Duplex } from 'node:stream';
import tls from 'node:tls';
import { WebSocketServer, type WebSocket } from 'ws';
import { overlap } from '../protocol/ip-range.ts';
import type { Faults } from '../telemetry/faults.ts';
import { BROKER_LIMITS } from './limits.ts';
import type { PendingConnections, PendingConnection } from './pending-connections.ts';
import { readProxyHeader } from './proxy-header.ts';
import type { ServerIdentity } from './server-identity.ts';

export interface ListenAddress {
  scheme: 'mqtt' | 'mqtts' | 'ws' | 'wss';
  host: string;
  port: number;
}

export interface Listener {
  /** With the port that was bound. */
  url: string;
  /** Leaves the open sockets as they are. */
  stop(): void;
  /** Also ends the sockets that are still open. */
  close(): Promise<void>;
}

type Accept = (stream: Duplex, socket: net.Socket) => void;

/** What all listeners share. */
export interface ListenerContext {
  identity: ServerIdentity;
  pendingConnections: PendingConnections;
  faults: Faults;
  /** Addresses and ranges whose connections must begin with a PROXY header. */
  balancers: string[];
  /** `stream` carries MQTT's bytes; `socket` is the TCP or TLS socket below it, or the same one. */
  accept: (stream: Duplex, socket: net.Socket, pending: PendingConnection) => void;
}

/** Node.js has no public way from a TLS socket to the one that it wraps. */
export function tcpSocketOf(socket: net.Socket): net.Socket {
  return (socket as { _parent?: net.Socket })._parent ?? socket;
}

/** Resolves to whether there is anyone left to serve. */
async function learnAddress(socket: net.Socket, pending: PendingConnection): Promise<boolean> {
  try {
    const header = await readProxyHeader(socket);
    pending.address = header?.address ?? pending.address;
    return header !== undefined;
  } catch (error) {
    pending.reject({ reason: 'BadProxyHeader', message: (error as Error).message });
    return false;
  }
}

export async function listen(
  address: ListenAddress,
  { identity, pendingConnections, faults, balancers, accept }: ListenerContext,
): Promise<Listener> {
  const pendingBySocket = new Map<net.Socket, PendingConnection>();
  const pendingOf = (socket: net.Socket): PendingConnection | undefined =>
    pendingBySocket.get(tcpSocketOf(socket));
  const serve = serverFor(
    address.scheme,
    identity,
    handshakeErrorHandler(faults, pendingOf),
    (stream, socket) => {
      const pending = pendingOf(socket);
      if (pending) accept(stream, socket, pending);
      else stream.destroy();
    },
  );
  // The PROXY header comes before TLS, so sockets are accepted here and handed on.
  const server = net.createServer({ noDelay: true }, (socket) => {
    // Reset before we got to it, as a balancer's probe may be.
    if (!socket.remoteAddress) return void socket.destroy();
    const pending = pendingConnections.add(socket.on('error', () => {}));
    pendingBySocket.set(socket, pending);
    socket.once('close', () => pendingBySocket.delete(socket));
    if (!balancers.some((range) => overlap(range, pending.address))) serve(socket);
    else void learnAddress(socket, pending).then((isThere) => isThere && !socket.destroyed && serve(socket));
  });
  await once(server.listen({ host: address.host, port: address.port, backlog: 4096 }), 'listening');
  // A failed accept, as when descriptors run out, costs only that device a retry.
  server.on('error', () => {});
  const closed = new Promise((resolve) => server.once('close', resolve));
  const host = net.isIPv6(address.host) ? `[${address.host}]` : address.host;
  return {
    url: `${address.scheme}://${host}:${(server.address() as net.AddressInfo).port}`,
    stop: () => server.close(),
    async close() {
      server.close();
      for (const socket of pendingBySocket.keys()) socket.destroy();
      await closed;
    },
  };
}

/** A client that only connects and leaves, as a load balancer's probe does, is no fault. */
function handshakeErrorHandler(
  faults: Faults,
  pendingOf: (socket: net.Socket) => PendingConnection | undefined,
): (error: NodeJS.ErrnoException, socket: net.Socket) => void {
  return ({ code = '' }, socket) => {
    const sender = pendingOf(socket)?.address ?? 'unknown';
    if (code.startsWith('ERR_SSL_'))
      faults.report('TlsHandshake', sender, `the TLS handshake failed: ${code}`);
    if (code.startsWith('HPE_'))
      faults.report('NotWebSocket', sender, 'this port speaks MQTT over WebSocket');
    socket.destroy();
  };
}

/** Returns what takes a new socket. */
function serverFor(
  scheme: ListenAddress['scheme'],
  identity: ServerIdentity,
  onError: ReturnType<typeof handshakeErrorHandler>,
  accept: Accept,
): (socket: net.Socket) => void {
  switch (scheme) {
    case 'mqtt':
      return (socket) => accept(socket, socket);
    case 'mqtts':
      return identity.serve('mqtt', (options) =>
        tls.createServer(options, (socket) => accept(socket, socket)).on('tlsClientError', onError),
      );
    case 'ws': {
      const server = withWebSockets(http.createServer(), accept).on('clientError', onError);
      return (socket) => server.emit('connection', socket);
    }
    case 'wss':
      return identity.serve('http/1.1', (options) =>
        withWebSockets(https.createServer(options), accept).on('clientError', onError),
      );
  }
}

function withWebSockets<Server extends http.Server>(server: Server, accept: Accept): Server {
  const upgrades = new WebSocketServer({
    noServer: true,
    clientTracking: false,
    maxPayload: BROKER_LIMITS.webSocketMessageBytes,
    handleProtocols: (offered) => [...offered].find((name) => name.startsWith('mqtt')) ?? false,
  });
  server.on('request', (_, response) => {
    response.writeHead(426, { connection: 'close' }).end('This port speaks MQTT over WebSocket.\n');
  });
  return server.on('upgrade', (request, socket, head) => {
    upgrades.handleUpgrade(request, socket, head, (webSocket) => accept(asStream(webSocket), request.socket));
  });
}

/** Unlike ws's own stream, it sends the pieces of one MQTT packet as one frame. */
function asStream(webSocket: WebSocket): Duplex {
  const stream = new Duplex({
    read: () => webSocket.resume(),
    writev: (pieces, done) => webSocket.send(Buffer.concat(pieces.map(({ chunk }) => chunk as Buffer)), done),
    destroy(error, done) {
      webSocket.terminate();
      done(error);
    },
  });
  webSocket.on('message', (data) => stream.push(data) || webSocket.pause());
  webSocket.on('close', () => stream.push(null));
  webSocket.on('error', (error) => stream.destroy(error));
  return stream;
}
