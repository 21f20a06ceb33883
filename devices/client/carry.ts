import type { Duplex } from 'node:stream';
import { finished } from 'node:stream/promises';
import { MsgKind } from '../../src/protocol/envelope.ts';
import type { Stream } from './device.ts';

/** Passes a connection over the stream, until both directions have ended. `cut` ends it if the stream breaks off. */
export async function carry(
  socket: Duplex,
  stream: Stream,
  cut = (): void => void socket.destroy(),
): Promise<void> {
  stream.signal.addEventListener('abort', cut);
  try {
    stream.signal.throwIfAborted();
    stream.start(socket);
    await stream.copy(MsgKind.DATA, socket);
    if (!socket.writableFinished) await stream.endOutput();
    await finished(socket, { readable: false });
    socket.destroy();
  } finally {
    if (!socket.destroyed) cut();
  }
}
