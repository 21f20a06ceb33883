import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { connect, isIPv6 } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import type { wire } from '../../../src/protocol/envelope.ts';
import { MAX_TIMER_MS } from '../../../src/protocol/vocabulary.ts';
import { CommandError } from '../../client/device.ts';
import { hostAddresses } from '../../system/host-addresses.ts';
import type { Instance } from './runtime.ts';

const LOOPBACK = '127.0.0.1';
const MAX_REDIRECTS = 10;

/** Where an action is performed: in a container, or on the device itself. */
export type Target = Pick<Instance, 'address' | 'check' | 'isSimulated'>;

export interface Problem {
  message: string;
  /** The action could not even be tried. A kubelet does not count such a probe either way. */
  errored?: boolean;
}

export interface Attempt {
  signal: AbortSignal;
  /** A probe has one. A hook has none, and takes any HTTP status for success, as on a kubelet. */
  timeoutMs?: number;
}

/** Seconds as a delay that a timer can take. */
export function timerMs(seconds = 0): number {
  return Math.min(seconds * 1000, MAX_TIMER_MS);
}

/** `pairs` has names and values in turn, and a name may come again. */
function headersOf(pairs: string[] = []): http.OutgoingHttpHeaders {
  const own = new Map<string, string[]>();
  for (let at = 0; at < pairs.length; at += 2) {
    const name = pairs[at]?.toLowerCase() ?? '';
    own.set(name, [...(own.get(name) ?? []), pairs[at + 1] ?? '']);
  }
  const given = [...own].map(([name, values]) => [name, values.length > 1 ? values : values[0]] as const);
  return { 'user-agent': 'kube-probe/1.34', accept: '*/*', ...Object.fromEntries(given) };
}

async function statusOf(
  { host = '', port, path = '', tls, headers: pairs }: wire.Action.Http.$Properties,
  signal: AbortSignal,
): Promise<number> {
  const headers = headersOf(pairs);
  const origin = `http${tls ? 's' : ''}://${isIPv6(host) ? `[${host}]` : host}:${port}`;
  let url = new URL(`${origin}/${path.replace(/^\//, '')}`);
  for (let redirects = 0; redirects < MAX_REDIRECTS; redirects++) {
    // As a kubelet, it checks no certificate, and follows a redirect only on the same host.
    const request = (url.protocol === 'https:' ? https : http).get(url, {
      headers,
      agent: false,
      rejectUnauthorized: false,
      signal,
    });
    const [
      {
        statusCode = 0,
        headers: { location },
      },
    ] = (await once(
      request.on('error', () => {}),
      'response',
    )) as [http.IncomingMessage];
    request.destroy();
    const next = statusCode >= 300 && statusCode < 400 && location ? new URL(location, url) : undefined;
    if (next?.hostname !== url.hostname) return statusCode;
    url = next;
  }
  throw new Error(`stopped after ${MAX_REDIRECTS} redirects`);
}

const isSuccess = (status: number): boolean => status >= 200 && status < 400;

async function dial(
  action: wire.Action.$Properties,
  target: Target,
  how: Attempt,
): Promise<string | undefined> {
  const dialled = action.http ?? action.tcp;
  if (!dialled?.port) throw new CommandError('the container has no port of that name');
  if (target.isSimulated) return undefined;
  const host = dialled.host || target.address;
  if (host) return dialAt(host, action, how);
  // A pod in the device's network may listen on the loopback alone, or on its status.podIP alone.
  return dialAt(LOOPBACK, action, how).catch((error: NodeJS.ErrnoException) => {
    const [address] = error.code === 'ECONNREFUSED' ? hostAddresses() : [];
    return address ? dialAt(address, action, how) : Promise.reject(error);
  });
}

async function dialAt(
  host: string,
  action: wire.Action.$Properties,
  { signal, timeoutMs }: Attempt,
): Promise<string | undefined> {
  if (action.http) {
    const status = await statusOf({ ...action.http, host }, signal);
    const isWell = timeoutMs === undefined || isSuccess(status);
    return isWell ? undefined : `HTTP probe failed with statuscode: ${status}`;
  }
  const socket = connect({ host, port: Number(action.tcp?.port), signal });
  await once(
    socket.on('error', () => {}),
    'connect',
  );
  return void socket.destroy();
}

async function attempt(
  action: wire.Action.$Properties,
  target: Target,
  { signal, timeoutMs }: Attempt,
): Promise<string | undefined> {
  if (action.http ?? action.tcp) return dial(action, target, { signal, timeoutMs });
  if (!action.exec?.length) return sleep(timerMs(action.sleepSeconds), undefined, { signal });
  const { exitCode, output } = await target.check(action.exec, signal);
  return exitCode === 0 ? undefined : output.trim() || `exited with ${exitCode}`;
}

/** Performs a probe's or a hook's action, and says what went wrong, if anything. Never rejects. */
export async function perform(
  action: wire.Action.$Properties,
  target: Target,
  { signal, timeoutMs }: Attempt,
): Promise<Problem | undefined> {
  const ending = new AbortController();
  const end = (): void => ending.abort();
  const deadline = timeoutMs === undefined ? undefined : setTimeout(end, timeoutMs);
  signal.addEventListener('abort', end);
  if (signal.aborted) end();
  const problem = await attempt(action, target, { signal: ending.signal, timeoutMs }).then(
    (message) => (message === undefined ? undefined : { message }),
    (error: Error) => ({ message: error.message || error.name, errored: error instanceof CommandError }),
  );
  clearTimeout(deadline);
  signal.removeEventListener('abort', end);
  if (!problem || !ending.signal.aborted) return problem;
  return {
    message: timeoutMs === undefined ? 'the grace period ran out' : `timed out after ${timeoutMs / 1000}s`,
  };
}
