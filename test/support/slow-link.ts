import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';
import type { Context } from './suite.ts';

const PACKET_BYTES = 1448;

export interface LinkShape {
  bitsPerSecond: number;
  roundTripMs: number;
}

/** Both directions together. */
interface Count {
  bytes: number;
  segments: number;
}

/** Sends at the link's rate and delivers half a round trip later. Its queue has no bound, like a bloated modem's. */
function carry(from: Socket, to: Socket, { bitsPerSecond, roundTripMs }: LinkShape, count: Count) {
  const queue: { bytes: Buffer; dueAt: number }[] = [];
  let busyUntil = 0;
  let closesAt = Infinity;
  const clock = setInterval(() => {
    const due = queue.findLastIndex(({ dueAt }) => dueAt <= performance.now()) + 1;
    if (due > 0) to.write(Buffer.concat(queue.splice(0, due).map(({ bytes }) => bytes)));
    // A close follows all that was sent before it.
    if (queue.length > 0 || performance.now() < closesAt) return;
    clearInterval(clock);
    to.destroySoon();
  }, 2);
  from.on('data', (chunk: Buffer) => {
    for (let at = 0; at < chunk.length; at += PACKET_BYTES) {
      const bytes = chunk.subarray(at, at + PACKET_BYTES);
      count.bytes += bytes.length;
      count.segments++;
      busyUntil = Math.max(busyUntil, performance.now()) + (bytes.length * 8000) / bitsPerSecond;
      queue.push({ bytes, dueAt: busyUntil + roundTripMs / 2 });
    }
  });
  from.on('error', () => {}).on('close', () => (closesAt = performance.now() + roundTripMs / 2));
}

/** Resolves to a loopback port that leads to `targetPort` over a link of that shape. */
export async function startSlowLink(
  { defer }: Context,
  targetPort: number,
  shape: LinkShape,
  count: Count = { bytes: 0, segments: 0 },
) {
  const server = createServer({ noDelay: true }, (near) => {
    const far = connect({ host: '127.0.0.1', port: targetPort, noDelay: true });
    carry(near, far, shape, count);
    carry(far, near, shape, count);
    defer(() => [near, far].forEach((socket) => socket.destroy()));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  defer(() => server.close());
  return (server.address() as AddressInfo).port;
}
