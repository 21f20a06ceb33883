import type { IncomingMessage } from 'node:http';
import type { Call } from '../call.ts';
import { parsePorts, type CommandQuery } from '../query.ts';
import type { CommandConnection, Forward } from '../streams/transport.ts';
import { onAbort } from '../waiting.ts';
import { WebSocketSession } from './session.ts';

const STDIN = 0;
const STDOUT = 1;
const STDERR = 2;
const STATUS = 3;
const RESIZE = 4;
/** Each port takes two channels, and in base64 a channel's number is one ASCII character from `0` up. */
const NUMBERABLE_PORTS = 40;

export function acceptWebSocketCommand(
  request: IncomingMessage,
  query: CommandQuery,
  call: Call,
): CommandConnection {
  const session = new WebSocketSession(request, call);
  // Clients take an empty message on the first output channel to mean that the stream is up.
  session.send(query.stdout ? STDOUT : query.stderr ? STDERR : STATUS, Buffer.alloc(0));
  return {
    channels: Promise.resolve({
      stdin: query.stdin ? session.open(STDIN).inputOnly() : undefined,
      stdout: query.stdout ? session.open(STDOUT).outputOnly() : undefined,
      stderr: query.stderr ? session.open(STDERR).outputOnly() : undefined,
      resize: query.tty ? session.open(RESIZE).inputOnly() : undefined,
    }),
    close(status) {
      session.send(STATUS, Buffer.from(JSON.stringify(status)));
      return session.close();
    },
  };
}

/** One connection per port, on a data channel and an error channel that both open with the port's number. */
export function acceptWebSocketPortForward(
  request: IncomingMessage,
  query: URLSearchParams,
  call: Call,
): (forward: Forward) => Promise<void> {
  const ports = parsePorts(query, NUMBERABLE_PORTS);
  const session = new WebSocketSession(request, call);
  return async (forward) => {
    let sending = ports.length;
    const connections = ports.map(async (port, index) => {
      const data = 2 * index;
      const error = 2 * index + 1;
      for (const number of [data, error]) session.send(number, Buffer.of(port & 0xff, port >> 8));
      const connection = session.open(data);
      const stopListening = onAbort(call.signal, () => connection.destroy());
      const forwarded = forward(port, connection).then((failure) => {
        if (failure) session.send(error, Buffer.from(failure));
      });
      // Only closing tells the caller that the far ends have finished. The delay lets a failure go first.
      await Promise.race([
        forwarded,
        new Promise((resolve) => connection.once('finish', () => setImmediate(resolve))),
      ]);
      if (--sending === 0) session.endOutput();
      await forwarded;
      stopListening();
    });
    await Promise.all(connections);
    await session.close();
  };
}
