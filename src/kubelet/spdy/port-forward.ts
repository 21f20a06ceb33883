import type { IncomingMessage } from 'node:http';
import type { Call } from '../call.ts';
import { parsePort } from '../query.ts';
import type { Channel } from '../streams/channel.ts';
import type { Forward } from '../streams/transport.ts';
import { onAbort } from '../waiting.ts';
import type { Headers } from './header-blocks.ts';
import { SpdySession, switchToSpdy } from './session.ts';

interface Pair {
  error?: Channel;
  data?: Channel;
  deadline: NodeJS.Timeout;
}

export function acceptSpdyPortForward(
  request: IncomingMessage,
  _query: URLSearchParams,
  call: Call,
): (forward: Forward) => Promise<void> {
  switchToSpdy(request, 'portforward.k8s.io');
  return async (forward) => {
    const connections = new Connections(forward, call);
    const session = new SpdySession(request.socket, call, (headers, channel) =>
      connections.add(headers, channel),
    );
    await new Promise<void>((resolve) => onAbort(call.signal, resolve));
    const closed = session.close();
    // There is no Status to wait for, and kubectl notices nothing less than the end of the socket.
    request.socket.end();
    await Promise.all([connections.close(), closed]);
  };
}

/** Pairs each connection's `error` and `data` streams by their request id. */
class Connections {
  readonly #forward: Forward;
  readonly #call: Call;
  readonly #incomplete = new Map<string, Pair>();
  readonly #running = new Set<Promise<unknown>>();

  constructor(forward: Forward, call: Call) {
    this.#forward = forward;
    this.#call = call;
  }

  add(headers: Headers, channel: Channel): void {
    const type = headers.get('streamtype');
    const requestId = headers.get('requestid');
    const port = parsePort(headers.get('port') ?? '');
    if (type !== 'error' && type !== 'data') throw new Error('a stream type must be error or data');
    if (!requestId) throw new Error('a stream has no request id');
    const pair = this.#incomplete.get(requestId) ?? this.#expect(requestId);
    if (pair[type]) throw new Error('a stream is already open');
    pair[type] = channel;
    if (type === 'error') channel.outputOnly();
    if (!pair.error || !pair.data) return;
    clearTimeout(pair.deadline);
    this.#incomplete.delete(requestId);
    this.#start(port, pair.data, pair.error);
  }

  async close(): Promise<void> {
    for (const { deadline } of this.#incomplete.values()) clearTimeout(deadline);
    await Promise.all(this.#running);
  }

  #expect(requestId: string): Pair {
    const { forwardedConnections, streamCreationMs } = this.#call.limits;
    if (this.#incomplete.size + this.#running.size >= forwardedConnections) {
      throw new Error(`more than ${forwardedConnections} forwarded connections`);
    }
    const deadline = setTimeout(() => {
      this.#incomplete.delete(requestId);
      (pair.error ?? pair.data)?.destroy();
    }, streamCreationMs);
    const pair: Pair = { deadline };
    this.#incomplete.set(requestId, pair);
    return pair;
  }

  #start(port: number, data: Channel, error: Channel): void {
    // Any text on the error stream would end the whole of `kubectl port-forward`, so it only ever ends.
    // That cannot wait for the transfer: kubectl keeps its client's socket open until then.
    data.once('finish', () => error.end());
    const running = this.#forward(port, data).finally(() => {
      error.end();
      this.#running.delete(running);
    });
    this.#running.add(running);
  }
}
