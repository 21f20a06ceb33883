import type { Socket } from 'node:net';

/**
 * Ends a TCP connection with a reset, or closes it if it is just opening or sending its FIN. A reset during the FIN
 * fails, and leaves a handle that Node.js never closes and waits for at its exit.
 */
export function resetConnection(socket: Socket): void {
  const isSendingFin = socket.writableEnded && socket.writableLength === 0 && !socket.writableFinished;
  if (socket.connecting || isSendingFin) socket.destroy();
  // oxlint-disable-next-line no-restricted-properties
  else socket.resetAndDestroy();
}
