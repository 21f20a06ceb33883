import { Writable } from 'node:stream';
import { createWebSocketStream, type WebSocket } from 'ws';
import { CommandError, exitWith, type Device, type Stream } from '../../devices/client/device.ts';
import { CHANNELS, exitCodeIn, podSocket } from '../kube/exec.ts';
import { keyOf, timestamp } from '../kube/objects.ts';
import { pathOf } from '../kube/paths.ts';
import { CmdKind, decodeBody, ErrorKind, MsgKind, toNumber, wire } from '../protocol/envelope.ts';
import { MAX_TIMER_MS } from '../protocol/vocabulary.ts';
import type { Guests } from './guests.ts';
import type { LenderContext } from './lender-context.ts';
import { podTunnel } from './pod-tunnel.ts';
import { carry } from '../../devices/client/carry.ts';

/** Only this one can say that the input has ended. */
const V5 = 'v5.channel.k8s.io';

const refuse = (message: string): CommandError =>
  new CommandError(message, { kind: ErrorKind.NOT_SUPPORTED });

function queryOf(
  fields: Record<string, string | number | boolean | undefined>,
  command: string[] = [],
): string {
  const given = Object.entries(fields).filter(([, value]) => value !== undefined && value !== false);
  const pairs = [
    ...given.map(([name, value]) => [name, String(value)]),
    ...command.map((word) => ['command', word]),
  ];
  return `?${new URLSearchParams(pairs).toString()}`;
}

function inputTo(socket: WebSocket): Writable {
  return new Writable({
    write: (bytes: Buffer, _, done) => socket.send(Buffer.concat([Buffer.of(CHANNELS.stdin), bytes]), done),
    final: (done) =>
      socket.protocol === V5 ? socket.send(Buffer.of(CHANNELS.close, CHANNELS.stdin), done) : done(),
  });
}

/** Logs, exec, attach and port-forward, each passed on to the lender's API server. None reaches anything but a guest. */
export function guestStreams(
  { client, credentials, terms, guestPods }: LenderContext,
  guests: Guests,
): Device['streams'] {
  function pathTo(uid: string, subresource: string): string {
    if (!uid) throw refuse('a lender gives no access to its devices themselves');
    const where = { namespace: terms.guestNamespace, name: guests.named(uid).name };
    if (!guestPods.get(keyOf({ metadata: where })))
      throw new CommandError("the lender's cluster no longer has this pod, or its log");
    return pathOf('pods', where, subresource);
  }

  async function command(subresource: 'exec' | 'attach', body: Uint8Array, stream: Stream): Promise<void> {
    const request = decodeBody(wire.ExecOrAttachCmd, body);
    const { podUid, container, stdin, stdout, stderr, tty, size, job } = request;
    if (job) throw refuse("a lender does not run aranya's image; use motelet.internal/host");
    const query = queryOf(
      { container, stdin, stdout, stderr, tty },
      subresource === 'exec' ? request.command : [],
    );
    const { socket, opened } = await podSocket(credentials, pathTo(podUid, subresource) + query, [
      V5,
      'v4.channel.k8s.io',
    ]);
    const messages = createWebSocketStream(socket, { readableObjectMode: true }).on('error', () => {});
    const status: Buffer[] = [];
    const close = (): void => socket.terminate();
    stream.signal.addEventListener('abort', close);
    try {
      await opened;
      stream.signal.throwIfAborted();
      stream.onResize = (Width, Height) =>
        socket.send(
          Buffer.concat([Buffer.of(CHANNELS.resize), Buffer.from(JSON.stringify({ Width, Height }))]),
        );
      stream.onSignal = close;
      if (tty && size) stream.onResize(size.cols ?? 0, size.rows ?? 0);
      stream.start(stdin ? inputTo(socket) : undefined);
      for await (const message of messages as AsyncIterable<Buffer>) {
        const channel = message[0];
        const bytes = message.subarray(1);
        if (channel === CHANNELS.status) status.push(bytes);
        else if (bytes.length > 0)
          await stream.write(channel === CHANNELS.stderr ? MsgKind.STDERR : MsgKind.DATA, bytes);
      }
    } finally {
      close();
    }
    exitWith(exitCodeIn(Buffer.concat(status)));
  }

  return {
    [CmdKind.EXEC]: (body, stream) => command('exec', body, stream),
    [CmdKind.ATTACH]: (body, stream) => command('attach', body, stream),
    async [CmdKind.LOGS](body, stream) {
      const { podUid, container, follow, previous, since, maxAgeMs, ...request } = decodeBody(
        wire.LogsCmd,
        body,
      );
      const [tailLines, limitBytes] = [request.tailLines, request.bytesLimit]
        .map(toNumber)
        .map((count) => (count < 0 ? undefined : count));
      const sinceTime = since ? timestamp(Date.now() - toNumber(maxAgeMs)) : undefined;
      const query = queryOf({
        container,
        follow,
        previous,
        timestamps: request.timestamp,
        sinceTime,
        tailLines,
        limitBytes,
      });
      const options = { silenceMs: MAX_TIMER_MS, signal: stream.signal, accept: '*/*' };
      await stream.copy(MsgKind.DATA, await client.stream(pathTo(podUid, 'log') + query, options));
    },
    async [CmdKind.PORT_FORWARD](body, stream) {
      const { podUid, port } = decodeBody(wire.PortForwardCmd, body);
      const path = pathTo(podUid, 'portforward');
      const { sandbox } = guests.named(podUid).spec;
      if ((!sandbox || sandbox.hostNetwork) && !terms.allow.includes('port-forward'))
        throw refuse('that port is the device\'s own; the lender must add "port-forward" to its --allow');
      await carry(await podTunnel(client, path, port), stream);
    },
  };
}
