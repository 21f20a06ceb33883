import { Duplex } from 'node:stream';
import type { KubeClient } from '../kube/client.ts';
import { LIMITS } from '../kubelet/limits.ts';
import { FrameReader } from '../kubelet/spdy/frame-reader.ts';
import { dataHead, FIN, openFrame, pingFrame, type Frame } from '../kubelet/spdy/frames.ts';
import { compressHeaders } from '../kubelet/spdy/header-blocks.ts';

const ERRORS = 1;
const DATA = 3;
const FRAME_BYTES = 32 * 1024;

/** One connection to a pod's port, through the API server. It is SPDY, as kubectl's is, since WebSocket cannot half-close. */
export async function podTunnel(client: KubeClient, path: string, port: number): Promise<Duplex> {
  const socket = await client.upgrade(path, 'portforward.k8s.io');
  const reader = new FrameReader(LIMITS);
  let problem = '';
  let hasEnded = false;
  const tunnel = new Duplex({
    read: () => void socket.resume(),
    write(bytes: Buffer, _, done) {
      const frames = [];
      for (let at = 0; at < bytes.length; at += FRAME_BYTES) {
        const part = bytes.subarray(at, at + FRAME_BYTES);
        frames.push(dataHead(DATA, part.length), part);
      }
      socket.write(Buffer.concat(frames), done);
    },
    final: (done) => void socket.write(dataHead(DATA, 0, FIN), done),
    destroy(error, done) {
      socket.destroySoon();
      done(error);
    },
  }).on('error', () => {});

  function take(frame: Frame): void {
    if (frame.type === 'ping' && frame.id % 2 === 0) socket.write(pingFrame(frame.id));
    if (frame.type === 'reset' && frame.id === DATA && !hasEnded) socket.destroy();
    if (frame.type !== 'data') return;
    if (frame.id === ERRORS) problem = (problem + String(frame.bytes)).slice(0, 512);
    if (frame.id !== DATA || hasEnded) return;
    if (frame.bytes.length > 0 && !tunnel.push(Buffer.from(frame.bytes))) socket.pause();
    if ((hasEnded = frame.fin)) tunnel.push(null);
  }

  socket.on('error', () => {});
  socket.on(
    'close',
    () => hasEnded || tunnel.destroy(new Error(problem || "the lender's cluster closed the connection")),
  );
  socket.on('data', (chunk: Buffer) => {
    try {
      reader.read(chunk, take);
    } catch (error) {
      tunnel.destroy(error as Error);
    }
  });
  const open = (id: number, streamtype: string): Buffer =>
    openFrame(id, compressHeaders({ streamtype, port: String(port), requestid: '0' }, id === ERRORS));
  socket.write(Buffer.concat([open(ERRORS, 'error'), dataHead(ERRORS, 0, FIN), open(DATA, 'data')]));
  return tunnel;
}
