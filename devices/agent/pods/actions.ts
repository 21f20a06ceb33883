import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import type { wire } from '../../../src/protocol/envelope.ts';
import type { Instance } from './runtime.ts';

const LOOPBACK = '127.0.0.1';

async function get(
  { host, port, path = '', tls, headers = [] }: wire.Action.Http.$Properties,
  signal: AbortSignal,
): Promise<string | undefined> {
  // As a kubelet, it checks no certificate.
  const options = { host: host || LOOPBACK, port, agent: false, rejectUnauthorized: false, signal };
  const request = (tls ? https : http).request({
    ...options,
    path: path.startsWith('/') ? path : `/${path}`,
  });
  request.setHeader('user-agent', 'kube-probe/1.34').setHeader('accept', '*/*');
  for (let at = 0; at < headers.length; at += 2) request.setHeader(headers[at] ?? '', headers[at + 1] ?? '');
  const [{ statusCode = 0 }] = (await once(request.on('error', () => {}).end(), 'response')) as [
    http.IncomingMessage,
  ];
  request.destroy();
  return statusCode >= 200 && statusCode < 400
    ? undefined
    : `HTTP probe failed with statuscode: ${statusCode}`;
}

async function attempt(
  action: wire.Action.$Properties,
  instance: Instance,
  signal: AbortSignal,
): Promise<string | undefined> {
  if (action.http) return get(action.http, signal);
  if (action.tcp) {
    const socket = connect({ host: action.tcp.host || LOOPBACK, port: action.tcp.port ?? 0, signal });
    await once(
      socket.on('error', () => {}),
      'connect',
    );
    socket.destroy();
  } else if (action.exec?.length) {
    const { exitCode, output } = await instance.check(action.exec, signal);
    if (exitCode !== 0) return output.trim() || `exited with ${exitCode}`;
  } else {
    await sleep(timerMs(action.sleepSeconds), undefined, { signal });
  }
  return undefined;
}

/** Seconds as a delay that a timer can take. */
export function timerMs(seconds = 0): number {
  return Math.min(seconds * 1000, 2 ** 31 - 1);
}

/** Performs a probe's or a hook's action, and says what went wrong, if anything. Never rejects. */
export async function perform(
  action: wire.Action.$Properties,
  instance: Instance,
  { signal, timeoutMs }: { signal: AbortSignal; timeoutMs?: number },
): Promise<string | undefined> {
  const ending = new AbortController();
  const end = (): void => ending.abort();
  const deadline = timeoutMs === undefined ? undefined : setTimeout(end, timeoutMs);
  signal.addEventListener('abort', end);
  if (signal.aborted) end();
  const problem = await attempt(action, instance, ending.signal).catch(
    (error: Error) => error.message || error.name,
  );
  clearTimeout(deadline);
  signal.removeEventListener('abort', end);
  return problem !== undefined && ending.signal.aborted
    ? `timed out after ${(timeoutMs ?? 0) / 1000}s`
    : problem;
}
