// Peripherals with the same address and port share one connection, and take turns.
import { NoAnswer, type Connector, type DriverContext } from '../driver-kit/driver.ts';
import { integer, quoted } from '../driver-kit/params.ts';
import { driverTimeoutFor, TimedOut, within } from '../driver-kit/timeout.ts';
import { type Link, newClient, type Request, usable } from './link.ts';
import { TcpConnection } from './tcp-connection.ts';
import { TcpFrames } from './tcp-frames.ts';

/** How long a unit that did not answer last time keeps the others waiting. Its answer still counts after that. */
const MAX_SILENT_TURN_MS = 1000;

/** By address and port. */
const connections = new Map<string, TcpConnection>();

export async function openTcpLink(
  { target, params }: Connector,
  unit: number,
  { access, timeoutMs }: DriverContext,
): Promise<Link> {
  const { host, port } = addressIn(target);
  const ms = integer(params, 'responseMs', [1, 60_000], driverTimeoutFor(timeoutMs));
  const silentTurnMs = 'responseMs' in params ? ms : Math.min(timeoutMs / 4, MAX_SILENT_TURN_MS);
  // Each peripheral is checked, also where another has the connection open.
  const connection = connectionTo(await access.host(host, port), port, target);
  const { queue, ended } = connection;
  const frames = new TcpFrames(connection, ms);
  const closing = new AbortController();
  let turns = 0;
  queue.add(frames);

  function close(): void {
    closing.abort(new Error(`the connection to ${target} was closed`));
    if (turns === 0) frames.forget();
    queue.delete(frames);
    if (queue.size === 0) connection.end(`the connection to ${target} was closed`);
  }

  const [client] = await within({ ended, ms: driverTimeoutFor(timeoutMs), remote: target }, () =>
    Promise.all([newClient(frames), connection.connected()]),
  ).catch((error: unknown) => {
    close();
    throw error;
  });
  client.setID(unit);

  function unanswered(error: unknown): never {
    if (!(error instanceof TimedOut)) throw error;
    // Alone, it loses nothing by a new connection, which revives some servers.
    if (queue.size === 1 && !closing.signal.aborted) connection.end(error.message);
    throw ended.aborted ? error : new NoAnswer(`unit ${unit}: ${error.message}`);
  }

  const inTurn: Link['inTurn'] = async (work) => {
    const release = await queue.take(frames);
    const isBehindAnother = connection.graceMs > 0;
    let hasYielded = false;
    turns += 1;
    const giveWay = (): void => {
      hasYielded = queue.size > 1;
      if (hasYielded) release();
    };
    const request: Request = async (send, { beforeSend } = {}) => {
      closing.signal.throwIfAborted();
      if (hasYielded) throw new NoAnswer(`unit ${unit} at ${target} answered after its turn`);
      const wasSilent = connection.silentUnits.has(unit);
      const timer = wasSilent ? setTimeout(giveWay, silentTurnMs) : undefined;
      const graceMs = wasSilent ? 0 : connection.graceMs;
      // Closing does not cut a turn short, since the answer is still on its way.
      return within({ ended, ms: ms + graceMs, remote: target }, () => {
        beforeSend?.();
        return usable(send(client));
      })
        .catch(unanswered)
        .finally(() => clearTimeout(timer));
    };
    try {
      await within({ ended }, () => connection.connected());
      return await work(request);
    } finally {
      // The time that a gateway spent on another unit is not this one's.
      release(isBehindAnother && !connection.silentUnits.has(unit));
      turns -= 1;
      if (closing.signal.aborted) frames.forget();
    }
  };

  return {
    inTurn: (work) => within({ ended: closing.signal }, () => inTurn(work)),
    check() {
      closing.signal.throwIfAborted();
      ended.throwIfAborted();
    },
    close,
  };
}

function addressIn(target: string): { host: string; port: number } {
  const [, ipv6, name, digits = '502'] =
    /^tcp:\/\/(?:\[([\da-f:.]+)\]|([\w.-]+))(?::(\d+))?\/?$/i.exec(target) ?? [];
  const host = ipv6 ?? name;
  const port = Number(digits);
  if (host === undefined || port < 1 || port > 65_535)
    throw new Error(`the target ${quoted(target)} is not of the form tcp://HOST[:PORT]`);
  return { host, port };
}

function connectionTo(host: string, port: number, target: string): TcpConnection {
  const key = `${host} ${port}`;
  const shared = connections.get(key);
  if (shared) return shared;
  const connection = new TcpConnection({ host, port }, target);
  connections.set(key, connection);
  connection.ended.addEventListener('abort', () => connections.delete(key));
  return connection;
}
