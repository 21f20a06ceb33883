import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import net from 'node:net';
import { Duplex } from 'node:stream';
import tls from 'node:tls';
import { WebSocketServer, type WebSocket } from 'ws';
import type { Faults } from '../telemetry/faults.ts';
import { BROKER_LIMITS } from './limits.ts';

export interface ListenAddress {
  scheme: 'mqtt' | 'mqtts' | 'ws' | 'wss';
  host: string;
  port: number;
}

export interface TlsIdentity {
  cert: string;
  key: string;
}

export interface Listener {
  /** With the port that was bound. */
  url: string;
  /** Also ends the sockets that are still open. */
  close(): Promise<void>;
}

/** `stream` carries MQTT's bytes; `socket` is the TCP or TLS socket below it, or the same one. */
export type Accept = (stream: Duplex, socket: net.Socket) => void;

export async function listen(
  address: ListenAddress,
  identity: TlsIdentity | undefined,
  faults: Faults,
  accept: Accept,
): Promise<Listener> {
  const server = createServer(address.scheme, identity, accept);
  server.on(address.scheme === 'mqtts' ? 'tlsClientError' : 'clientError', turnAway(faults));
  const sockets = new Set<net.Socket>();
  server.on('connection', (socket: net.Socket) => {
    sockets.add(socket.setNoDelay(true));
    socket.once('close', () => sockets.delete(socket));
  });
  await once(server.listen({ host: address.host, port: address.port, backlog: 4096 }), 'listening');
  // A failed accept, as when descriptors run out, costs only that device a retry.
  server.on('error', () => {});
  const host = net.isIPv6(address.host) ? `[${address.host}]` : address.host;
  return {
    url: `${address.scheme}://${host}:${(server.address() as net.AddressInfo).port}`,
    async close() {
      const closed = once(server.close(), 'close');
      for (const socket of sockets) socket.destroy();
      await closed;
    },
  };
}

/** A peer that only connects and leaves, as a load balancer's probe does, is no fault. */
function turnAway(faults: Faults): (error: NodeJS.ErrnoException, socket: net.Socket) => void {
  return ({ code = '' }, socket) => {
    const sender = socket.remoteAddress ?? 'unknown';
    if (code.startsWith('ERR_SSL_'))
      faults.report('TlsHandshake', sender, `the TLS handshake failed: ${code}`);
    if (code.startsWith('HPE_'))
      faults.report('NotWebSocket', sender, 'this port speaks MQTT over WebSocket');
    socket.destroy();
  };
}

function createServer(
  scheme: ListenAddress['scheme'],
  identity: TlsIdentity | undefined,
  accept: Accept,
): net.Server {
  const secure = { ...identity, handshakeTimeout: BROKER_LIMITS.loginMs };
  switch (scheme) {
    case 'mqtt':
      return net.createServer((socket) => accept(socket, socket));
    case 'mqtts':
      return tls.createServer(secure, (socket) => accept(socket, socket));
    case 'ws':
      return withWebSockets(http.createServer(), accept);
    case 'wss':
      return withWebSockets(https.createServer(secure), accept);
  }
}

function withWebSockets(server: http.Server, accept: Accept): http.Server {
  const upgrades = new WebSocketServer({
    noServer: true,
    clientTracking: false,
    maxPayload: BROKER_LIMITS.webSocketMessageBytes,
    handleProtocols: (offered) => [...offered].find((name) => name.startsWith('mqtt')) ?? false,
  });
  server.setTimeout(BROKER_LIMITS.loginMs);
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
