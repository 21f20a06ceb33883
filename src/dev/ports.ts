import { randomInt } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { createServer } from 'node:net';

// Below the ephemeral ranges of Linux and macOS, so no outgoing connection takes the port meanwhile.
const FIRST_PORT = 20_000;
const LAST_PORT = 29_999;
const ATTEMPTS = 200;

/** A free loopback TCP port that no other caller gets, in any process, for as long as this process lives. */
export async function freePort(): Promise<number> {
  let lastError: unknown;
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    const port = randomInt(FIRST_PORT, LAST_PORT + 1);
    try {
      await claimPort(port);
      return port;
    } catch (error) {
      lastError = error;
    }
  }
  throw new Error(`Found no free port on 127.0.0.1 from ${FIRST_PORT} to ${LAST_PORT}.`, {
    cause: lastError,
  });
}

/** The claim is a UDP socket with the same number: it leaves the TCP port usable, and cannot go stale. */
export async function claimPort(port: number): Promise<void> {
  const claim = createSocket('udp4');
  try {
    await once(claim.bind(port, '127.0.0.1'), 'listening');
    await tryListening(port);
    claim.unref();
  } catch (error) {
    claim.close();
    throw error;
  }
}

async function tryListening(port: number): Promise<void> {
  const server = createServer((socket) => socket.destroy());
  await once(server.listen(port, '127.0.0.1'), 'listening');
  await once(server.close(), 'close');
}
