import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { finished } from 'node:stream/promises';
import { decodeBody, MsgKind, wire } from '../../src/protocol/envelope.ts';
import type { AllowWord } from '../../src/protocol/vocabulary.ts';
import { CommandError, type Stream } from '../client/device.ts';
import { requireAllowed } from './permissions.ts';

const LOOPBACK = ['127.0.0.1', '::1'];

async function dial(port: number, signal: AbortSignal): Promise<Socket> {
  let firstError: unknown;
  for (const host of LOOPBACK) {
    const socket = connect({ host, port, allowHalfOpen: true, noDelay: true, signal }).on('error', () => {});
    try {
      await once(socket, 'connect');
      return socket;
    } catch (error) {
      firstError ??= error;
    }
  }
  throw firstError;
}

/** Serves PORT_FORWARD, only ever to the device's own loopback. */
export async function servePortForward(
  body: Uint8Array,
  stream: Stream,
  allow: readonly AllowWord[],
): Promise<void> {
  const { network, address, port } = decodeBody(wire.PortForwardCmd, body);
  requireAllowed(allow, 'port-forward', 'port forwarding');
  if (network !== 'tcp' || !['', 'localhost', ...LOOPBACK].includes(address)) {
    throw new CommandError('only TCP ports on the loopback can be forwarded');
  }
  const socket = await dial(port, stream.signal);
  try {
    stream.start(socket);
    await stream.copy(MsgKind.DATA, socket);
    if (!socket.writableFinished) await stream.endOutput();
    await finished(socket, { readable: false });
  } finally {
    socket.destroy();
  }
}
