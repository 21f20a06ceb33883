import type { Socket } from 'node:net';
import { RequestError } from './backend.ts';
import type { Call } from './call.ts';

const CHECKS = 5;

/** Aborts the call once output has been pending, and none has left, for `stallMs`. Returns the way to stop. */
export function abortOnStall(socket: Socket, call: Call): () => void {
  const { stallMs } = call.limits;
  let lastSent = -1;
  let stalledChecks = 0;
  const timer = setInterval(() => {
    // `bytesWritten` includes what is still queued.
    const sent = socket.bytesWritten - socket.writableLength;
    stalledChecks = socket.writableLength > 0 && sent === lastSent ? stalledChecks + 1 : 0;
    lastSent = sent;
    if (stalledChecks !== CHECKS) return;
    const message = `the output was not read for ${stallMs / 1000} s`;
    call.fault('kubelet-stalled', message);
    call.abort(new RequestError('unavailable', message));
  }, stallMs / CHECKS);
  return () => clearInterval(timer);
}

/** Resolves when the socket has closed: by the caller's doing, or by ours after `ms`. */
export async function linger(socket: Socket, ms: number): Promise<void> {
  if (socket.destroyed) return;
  const timer = setTimeout(() => socket.destroy(), ms);
  await new Promise((resolve) => socket.once('close', resolve));
  clearTimeout(timer);
}
