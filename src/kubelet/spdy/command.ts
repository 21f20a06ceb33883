import type { IncomingMessage } from 'node:http';
import type { Call } from '../call.ts';
import type { CommandQuery } from '../query.ts';
import type { Channel } from '../streams/channel.ts';
import type { CommandChannels, CommandConnection } from '../streams/transport.ts';
import { SpdySession, switchToSpdy } from './session.ts';

export function acceptSpdyCommand(
  request: IncomingMessage,
  query: CommandQuery,
  call: Call,
): CommandConnection {
  switchToSpdy(request, 'v4.channel.k8s.io');
  const wanted = {
    error: true,
    stdin: query.stdin,
    stdout: query.stdout,
    stderr: query.stderr,
    resize: query.tty,
  };
  const missing = new Set(Object.entries(wanted).flatMap(([type, isWanted]) => (isWanted ? [type] : [])));
  const opened: Record<string, Channel> = {};
  const deadline = setTimeout(() => {
    const message = `the caller did not open these streams: ${[...missing].join(', ')}`;
    call.fault('kubelet-stream', message);
    call.abort(new Error(message));
  }, call.limits.streamCreationMs);

  let onOpened: (channels: CommandChannels) => void;
  const channels = new Promise<CommandChannels>((resolve) => (onOpened = resolve));
  const session = new SpdySession(request.socket, call, (headers, channel) => {
    const type = headers.get('streamtype') ?? '';
    if (!missing.delete(type)) throw new Error('a stream that was not asked for, or is already open');
    opened[type] = channel;
    if (type === 'stdin' || type === 'resize') channel.inputOnly();
    else channel.outputOnly();
    channel.once('reset', () => call.abort(new Error('the caller has gone')));
    if (missing.size > 0) return;
    clearTimeout(deadline);
    onOpened(opened);
  });

  return {
    channels,
    close(status) {
      clearTimeout(deadline);
      return session.close(
        opened.error && { channel: opened.error, bytes: Buffer.from(JSON.stringify(status)) },
      );
    },
  };
}
