import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { decodeBody, wire } from '../../../src/protocol/envelope.ts';
import type { AllowedFeature } from '../../../src/protocol/vocabulary.ts';
import { CommandError, type Stream } from '../../client/device.ts';
import { requireAllowed } from './permissions.ts';
import { carry } from '../../client/carry.ts';

const LOOPBACK = ['127.0.0.1', '::1'];

export async function dialLoopback(port: number, signal: AbortSignal): Promise<Socket> {
  let firstError: unknown;
  for (const host of LOOPBACK) {
    const socket = connect({ host, port, allowHalfOpen: true, noDelay: true, signal }).on('error', () => {});
    try {
      await once(socket, 'connect');
      return socket;
    } catch (error) {
      firstError ??= error;
    }
  }
  throw firstError;
}

export interface PortForwardContext {
  allow: readonly AllowedFeature[];
  dialPod: (podUid: string, port: number, signal: AbortSignal) => Promise<Socket>;
}

/** Serves PORT_FORWARD, only ever to the loopback of the device or of a pod. */
export async function servePortForward(
  body: Uint8Array,
  stream: Stream,
  { allow, dialPod }: PortForwardContext,
): Promise<void> {
  const { podUid, network, address, port } = decodeBody(wire.PortForwardCmd, body);
  if (!podUid) requireAllowed(allow, 'port-forward', 'port forwarding');
  if (network !== 'tcp' || !['', 'localhost', ...LOOPBACK].includes(address)) {
    throw new CommandError('only TCP ports on the loopback can be forwarded');
  }
  await carry(
    await (podUid ? dialPod(podUid, port, stream.signal) : dialLoopback(port, stream.signal)),
    stream,
  );
}
