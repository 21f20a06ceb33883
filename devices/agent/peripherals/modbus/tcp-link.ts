import { connect } from 'node:net';
import type { DriverContext } from '../driver-kit/driver.ts';
import { quoted } from '../driver-kit/params.ts';
import { driverTimeoutFor, TimedOut, within } from '../driver-kit/timeout.ts';
import { type Link, newClient } from './link.ts';

const KEEP_ALIVE_MS = 10_000;

export async function openTcpLink(target: string, unit: number, context: DriverContext): Promise<Link> {
  const [, ipv6, name, digits = '502'] =
    /^tcp:\/\/(?:\[([\da-f:.]+)\]|([\w.-]+))(?::(\d+))?\/?$/i.exec(target) ?? [];
  const host = ipv6 ?? name;
  const port = Number(digits);
  if (host === undefined || port < 1 || port > 65_535)
    throw new Error(`the target ${quoted(target)} is not of the form tcp://HOST[:PORT]`);
  const address = await context.access.host(host, port);
  const client = await newClient();

  // The socket is ours, since modbus-serial leaves a request waiting when its own socket fails.
  const socket = connect({
    host: address,
    port,
    noDelay: true,
    keepAlive: true,
    keepAliveInitialDelay: KEEP_ALIVE_MS,
  });
  const ending = new AbortController();
  function end(message: string): void {
    ending.abort(new Error(message));
    socket.destroy();
  }
  socket.on('error', (error) => end(`the connection to ${target} failed: ${error.message}`));
  socket.on('close', () => end(`${target} closed the connection`));

  const limits = { ended: ending.signal, ms: driverTimeoutFor(context.timeoutMs), remote: target };
  const request: Link['request'] = (send, beforeSend) =>
    within(limits, () => {
      beforeSend?.();
      return send(client);
    }).catch((error: unknown) => {
      // The late answer then has no connection to come on.
      if (error instanceof TimedOut) end(error.message);
      throw error;
    });

  await request(() => new Promise((resolve) => socket.once('connect', resolve)));
  await request(() => client.connectTCP(address, { socket, port }));
  client.setID(unit);
  return {
    request,
    check: () => ending.signal.throwIfAborted(),
    close: () => end(`the connection to ${target} was closed`),
  };
}
