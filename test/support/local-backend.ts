import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { connect } from 'node:net';
import type { Duplex } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { constants } from 'node:os';
import {
  RequestError,
  type CommandStreams,
  type KubeletBackend,
  type PodHandle,
} from '../../src/kubelet/backend.ts';

/** Serves any pod name by running commands and dialling ports on this machine, with no device between. */
export function localBackend({ nodeName }: { nodeName: string }): KubeletBackend {
  const pod: PodHandle = {
    nodeName,
    device: `local/${nodeName}`,
    logs() {
      throw new RequestError('invalid', 'the local backend keeps no logs');
    },
    exec: (_container, command) => (streams, signal) => run(command, streams, signal),
    // With no container to attach to, a new shell stands in for one.
    attach: () => (streams, signal) => run(['sh'], streams, signal),
    portForward: () => forward,
  };
  const node = { pods: () => [], usage: () => undefined, deviceMetrics: async () => '' };
  return { pod: () => pod, node: (name) => (name === nodeName ? node : undefined) };
}

async function run(
  [program, ...args]: string[],
  { stdin, stdout, stderr }: CommandStreams,
  signal: AbortSignal,
) {
  const stdio = [stdin, stdout, stderr].map((stream) => (stream ? 'pipe' : 'ignore'));
  const child = spawn(program!, args, { stdio, signal, killSignal: 'SIGKILL' });
  // A command may exit without reading its input.
  stdin?.pipe(child.stdin!).on('error', () => {});
  if (stdout) child.stdout!.pipe(stdout, { end: false });
  if (stderr) child.stderr!.pipe(stderr, { end: false });
  try {
    const [code, killedBy] = (await once(child, 'close')) as [number | null, NodeJS.Signals];
    return code ?? 128 + constants.signals[killedBy];
  } finally {
    for (const pipe of child.stdio) pipe?.destroy();
  }
}

async function forward({ port, connection }: { port: number; connection: Duplex }, signal: AbortSignal) {
  const socket = connect({ host: '127.0.0.1', port, allowHalfOpen: true, noDelay: true, signal });
  await Promise.all([pipeline(connection, socket), pipeline(socket, connection)]);
}
