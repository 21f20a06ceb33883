import { Socket, type SocketConstructorOpts } from 'node:net';
import { Readable } from 'node:stream';
import { MAX_CHUNK } from '../../src/protocol/packet-pool.ts';

const READ_BYTES = 64 * 1024;
/** More than a StreamWriter and this stream can hold between them, so nothing unsent is overwritten. */
const RING_BYTES = 4 * MAX_CHUNK;

/**
 * Reads a pipe into one ring rather than a new buffer each time, which halves what a copy costs the
 * device. A chunk is valid only while it is in a pipeline that respects back-pressure.
 */
export function ringReader(fd: number): Readable {
  const ring = Buffer.allocUnsafeSlow(RING_BYTES);
  let at = 0;
  const onread = {
    buffer: (): Buffer => ring.subarray(at, at + READ_BYTES),
    callback(count: number): boolean {
      const chunk = ring.subarray(at, at + count);
      at = at + count + READ_BYTES > RING_BYTES ? 0 : at + count;
      return reader.push(chunk);
    },
  };
  const socket = new Socket({ fd, readable: true, writable: false, onread } as SocketConstructorOpts);
  const reader: Readable = new Readable({
    read: () => socket.resume(),
    destroy(error, done) {
      socket.destroy();
      done(error);
    },
  });
  socket.on('end', () => reader.push(null)).on('error', (error) => reader.destroy(error));
  return reader;
}
