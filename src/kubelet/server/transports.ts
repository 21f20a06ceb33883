import type { IncomingMessage } from 'node:http';
import { RequestError } from '../backend.ts';
import { acceptSpdyCommand } from '../spdy/command.ts';
import { acceptSpdyPortForward } from '../spdy/port-forward.ts';
import { acceptWebSocketCommand, acceptWebSocketPortForward } from '../websocket/accept.ts';
import type { Transport } from '../streams/transport.ts';

export function transportFor({ headers, socket }: IncomingMessage): Transport {
  if (!socket.readable || !socket.writable) throw new RequestError('unavailable', 'the caller has gone');
  switch (headers.upgrade?.toLowerCase()) {
    case 'spdy/3.1':
      return { acceptCommand: acceptSpdyCommand, acceptPortForward: acceptSpdyPortForward };
    case 'websocket':
      return { acceptCommand: acceptWebSocketCommand, acceptPortForward: acceptWebSocketPortForward };
    default:
      throw new RequestError('invalid', 'upgrade to SPDY/3.1 or WebSocket');
  }
}
