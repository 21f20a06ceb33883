import type { IncomingMessage } from 'node:http';
import { text } from 'node:stream/consumers';
import { WebSocket, type ClientOptions } from 'ws';
import type { Credentials } from './credentials.ts';
import { refusal } from './errors.ts';
import { pathOf } from './paths.ts';

export const CHANNELS = { stdin: 0, stdout: 1, stderr: 2, status: 3, resize: 4, close: 255 };
const INPUT_BYTES = 32 * 1024;
const HANDSHAKE_MS = 30_000;

interface Status {
  status?: string;
  message?: string;
  details?: { causes?: { reason?: string; message?: string }[] };
}

export interface ExecTarget {
  namespace: string;
  name: string;
  container: string;
}

export interface PodSocket {
  socket: WebSocket;
  /** Rejects with what the API server says if it refuses. */
  opened: Promise<unknown>;
}

/** Exec or attach, on numbered channels. Listen to the socket before you wait for it to open. */
export async function podSocket(
  credentials: Credentials,
  path: string,
  protocols: string[],
): Promise<PodSocket> {
  const { origin, pathname } = credentials.server;
  const options = {
    ...((await credentials.requestOptions()) as ClientOptions),
    handshakeTimeout: HANDSHAKE_MS,
  };
  const socket = new WebSocket(origin + pathname.replace(/\/$/, '') + path, protocols, options);
  const opened = new Promise((resolve, reject) => {
    const refuse = async (response: IncomingMessage): Promise<void> =>
      reject(refusal(response, await text(response)));
    socket.on('open', resolve).on('error', reject);
    socket.on('unexpected-response', (_, response) => void refuse(response).catch(reject));
  });
  return { socket, opened };
}

/** The exit code in what came on the status channel. Throws for any other failure. */
export function exitCodeIn(bytes: Buffer): number {
  const {
    status,
    details,
    message = 'the connection ended before the command did',
  } = JSON.parse(String(bytes) || '{}') as Status;
  const code = details?.causes?.find(({ reason }) => reason === 'ExitCode')?.message;
  if (status === 'Success' || code) return Number(code ?? 0);
  throw new Error(message.replace(/^.*?error executing command in container: /, ''));
}

/** Runs a command in a pod as `kubectl exec` would, and resolves to its output. Rejects unless it succeeds. Its input never ends. */
export async function execInPod(
  credentials: Credentials,
  target: ExecTarget,
  command: string[],
  input?: Buffer,
): Promise<Buffer> {
  const query = new URLSearchParams([
    ['container', target.container],
    ['stdout', 'true'],
    ['stdin', String(input !== undefined)],
    ...command.map((argument) => ['command', argument]),
  ]);
  const path = `${pathOf('pods', target, 'exec')}?${query.toString()}`;
  const { socket, opened } = await podSocket(credentials, path, ['v4.channel.k8s.io']);
  const received: Buffer[] = [];
  const closed = new Promise((resolve) =>
    socket.on('message', (message: Buffer) => received.push(message)).on('close', resolve),
  );
  try {
    await opened;
    for (let at = 0; input && at < input.length; at += INPUT_BYTES)
      socket.send(Buffer.concat([Buffer.of(CHANNELS.stdin), input.subarray(at, at + INPUT_BYTES)]));
    await closed;
  } finally {
    socket.terminate();
  }
  const on = (channel: number): Buffer =>
    Buffer.concat(received.filter(([first]) => first === channel).map((each) => each.subarray(1)));
  const exitCode = exitCodeIn(on(CHANNELS.status));
  if (exitCode !== 0) throw new Error(`the command exited with ${exitCode}`);
  return on(CHANNELS.stdout);
}
