import type { IncomingMessage } from 'node:http';
import { text } from 'node:stream/consumers';
import { WebSocket, type ClientOptions } from 'ws';
import type { Credentials } from './credentials.ts';
import { refusal } from './errors.ts';
import { pathOf } from './paths.ts';

const CHANNELS = { stdout: 1, status: 3 };
const HANDSHAKE_MS = 30_000;

export interface ExecTarget {
  namespace: string;
  name: string;
  container: string;
}

/** Runs a command in a pod as `kubectl exec` would, and resolves to its output. Rejects unless it succeeds. */
export async function execInPod(
  credentials: Credentials,
  target: ExecTarget,
  command: string[],
): Promise<Buffer> {
  const { server } = credentials;
  const query = new URLSearchParams([
    ['container', target.container],
    ['stdout', 'true'],
    ...command.map((word) => ['command', word]),
  ]);
  const url = `${server.origin}${server.pathname.replace(/\/$/, '')}${pathOf('pods', target, 'exec')}?${query.toString()}`;
  const options = {
    ...((await credentials.requestOptions()) as ClientOptions),
    handshakeTimeout: HANDSHAKE_MS,
  };
  const socket = new WebSocket(url, 'v4.channel.k8s.io', options);
  const received: Buffer[] = [];
  try {
    await new Promise((resolve, reject) => {
      const refuse = async (response: IncomingMessage): Promise<void> =>
        reject(refusal(response, await text(response)));
      socket
        .on('message', (message: Buffer) => received.push(message))
        .on('close', resolve)
        .on('error', reject);
      socket.on('unexpected-response', (_, response) => void refuse(response).catch(reject));
    });
  } finally {
    socket.terminate();
  }
  const on = (channel: number): Buffer =>
    Buffer.concat(received.filter(([first]) => first === channel).map((each) => each.subarray(1)));
  const { status, message = 'the connection ended before the command did' } = JSON.parse(
    String(on(CHANNELS.status)) || '{}',
  ) as { status?: string; message?: string };
  if (status !== 'Success')
    throw new Error(message.replace(/^.*?error executing command in container: /, ''));
  return on(CHANNELS.stdout);
}
