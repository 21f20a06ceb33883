import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer, request } from 'node:http';
import type { AddressInfo, Socket } from 'node:net';
import { Readable } from 'node:stream';
import { buffer, text } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { WebSocket } from 'ws';
import type { CommandStreams, PodHandle, Transfer } from '../../src/kubelet/backend.ts';
import type { Call } from '../../src/kubelet/call.ts';
import { LIMITS, type Limits } from '../../src/kubelet/limits.ts';
import { serveLogs } from '../../src/kubelet/server/logs.ts';
import { parseCommandQuery } from '../../src/kubelet/query.ts';
import { controlFrame, dataHead, openFrame, pingFrame, resetFrame } from '../../src/kubelet/spdy/frames.ts';
import { runCommand } from '../../src/kubelet/streams/command.ts';
import { forwarderFor } from '../../src/kubelet/streams/forward.ts';
import { transportFor } from '../../src/kubelet/server/transports.ts';
import { createLogger } from '../../src/telemetry/logger.ts';
import { dataFrame, SpdyClient } from '../support/spdy-client.ts';
import { suite, type Context } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite('kubelet streams', { timeoutMs: 30_000 });
const CHUNK = Buffer.alloc(32 * 1024, 'x');

interface Work {
  command?: Transfer<CommandStreams, number>;
  forward?: ReturnType<PodHandle['portForward']>;
  logs?: ReturnType<PodHandle['logs']>;
}

const cat: Work['command'] = async ({ stdin, stdout }, signal) => {
  await pipeline(stdin!, stdout!, { signal, end: false });
  return 0;
};
const echo: Work['forward'] = ({ connection }, signal) => pipeline(connection, connection, { signal });
const endless = () =>
  new Readable({
    read() {
      this.push(CHUNK);
    },
  });

/** The stream handlers on a plain socket. Letting callers in needs an API server, and is tested with one. */
async function serve({ defer }: Context, work: Work, limits: Partial<Limits> = {}) {
  const calls: (Call & { socket: Socket; faults: string[]; ended?: Promise<void> })[] = [];
  const begin = (socket: Socket) => {
    const controller = new AbortController();
    const faults: string[] = [];
    calls.push({
      socket: socket.on('error', () => {}),
      faults,
      limits: { ...LIMITS, ...limits },
      log: createLogger('silent'),
      signal: controller.signal,
      abort: (reason) => controller.abort(reason),
      fault: (_kind, detail) => faults.push(detail),
    });
    return calls.at(-1)!;
  };
  const server = createServer((incoming, response) => {
    const call = begin(incoming.socket);
    call.ended = serveLogs(work.logs!, true, response, call);
  }).on('upgrade', (incoming) => {
    const call = begin(incoming.socket);
    const query = new URLSearchParams(incoming.url!.split('?')[1]);
    const transport = transportFor(incoming);
    const asked = parseCommandQuery(new URLSearchParams('input=1&output=1'), 'attach');
    call.ended = incoming.url!.startsWith('/exec')
      ? runCommand(work.command!, transport.acceptCommand(incoming, asked, call), false, call)
      : transport.acceptPortForward(incoming, query, call)(forwarderFor(work.forward!, call));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  defer(async () => {
    server.close();
    for (const { socket } of calls) socket.destroy();
    for (const { ended } of calls) await ended;
  });
  const address = { host: '127.0.0.1', port: (server.address() as AddressInfo).port, agent: false };

  async function spdy(path: '/exec' | '/portForward') {
    const protocol = path === '/exec' ? 'v4.channel.k8s.io' : 'portforward.k8s.io';
    const headers = { connection: 'Upgrade', upgrade: 'SPDY/3.1', 'x-stream-protocol-version': protocol };
    const [, socket] = await once(request({ ...address, path, headers }).end(), 'upgrade');
    defer(() => socket.destroy());
    return { client: new SpdyClient(socket), call: calls.at(-1)! };
  }
  async function exec() {
    const { client, call } = await spdy('/exec');
    const [error, stdin, stdout] = ['error', 'stdin', 'stdout'].map((streamtype) =>
      client.open({ streamtype }),
    );
    await until('all replies', () => client.frames.filter(({ type }) => type === 'reply').length === 3);
    const status = async () => {
      await until('the socket to close', () => client.socket.destroyed);
      return JSON.parse(String(client.received(error!)));
    };
    return { client, call, stdin: stdin!, stdout: stdout!, status };
  }
  async function webSocket(path: string, protocol: string) {
    const socket = new WebSocket(`ws://127.0.0.1:${address.port}${path}`, protocol);
    const messages: string[] = [];
    socket.on('message', (message: Buffer) => messages.push(message.toString('latin1')));
    defer(() => socket.terminate());
    const closed = once(socket, 'close');
    await once(socket, 'open');
    return { socket, messages, closed, call: calls.at(-1)! };
  }
  return { address, calls, spdy, exec, webSocket };
}

function forwardConnection(client: SpdyClient, requestid: number, port = '80') {
  const [error, data] = ['error', 'data'].map((streamtype) =>
    client.open({ streamtype, port, requestid: String(requestid) }),
  );
  return { error: error!, data: data! };
}

test('a malformed frame fails its own command, and no other', async (context) => {
  const server = await serve(context, { command: cat });
  const bystander = await server.exec();
  const offences: [RegExp, (client: SpdyClient) => unknown][] = [
    [/version 3/, (client) => client.send(Buffer.alloc(8, 0xff))],
    [/over the limit/, (client) => client.send(dataHead(3, 2 ** 24 - 1))],
    [/corrupt/, (client) => client.send(openFrame(7, Buffer.alloc(9, 0xff)))],
    [/cut short/, (client) => client.send(controlFrame(1, [7]))],
    [/never opened/, (client) => client.send(dataFrame(99, 'x'))],
    [/already open/, (client) => client.open({ streamtype: 'stdout' })],
    [/larger than/, (client) => client.open({ streamtype: 'x'.repeat(1 << 20) })],
  ];
  for (const [reason, commit] of offences) {
    const { client, call, status } = await server.exec();
    commit(client);
    assert.match((await status()).message, reason);
    assert.match(call.faults.join(), reason);
  }
  bystander.client.send(dataFrame(bystander.stdin, 'still here', true));
  assert.equal((await bystander.status()).status, 'Success');
  assert.equal(String(bystander.client.received(bystander.stdout)), 'still here');
});

test('a caller that does not open its streams is told so, and nothing runs', async (context) => {
  const server = await serve(context, { command: () => assert.fail() }, { streamCreationMs: 500 });
  const { client } = await server.spdy('/exec');
  const error = client.open({ streamtype: 'error' });
  await until('the status', () => client.hasEnded(error));
  assert.match(String(client.received(error)), /did not open these streams: stdin, stdout/);
});

test('no exit code but 0 is reported as success', async (context) => {
  const codes = [256, -1];
  const server = await serve(context, { command: async () => codes.pop()! });
  for (let turn = 0; turn < 2; turn++) {
    assert.equal((await (await server.exec()).status()).details.causes[0].message, '255');
  }
});

test('unread output stays bounded, and a stall ends in a failure behind all that was sent', async (context) => {
  const command: Work['command'] = ({ stdout }, signal) =>
    pipeline(endless(), stdout!, { signal }).then(() => 0);
  const server = await serve(
    context,
    { command: async (streams, signal) => (await once(streams.stdin!, 'data'), command(streams, signal)) },
    { stallMs: 100 },
  );
  const { client, call, stdin, status } = await server.exec();
  client.socket.pause();
  client.send(dataFrame(stdin, 'go'));
  await once(call.signal, 'abort');
  assert.ok(call.socket.writableLength < LIMITS.socketBufferBytes + 2 * CHUNK.length);
  client.socket.resume();
  assert.match((await status()).message, /output was not read/);
});

test('a log that is not read is given up', async (context) => {
  const logs: Work['logs'] = (output, signal) => pipeline(endless(), output, { signal });
  const server = await serve(context, { logs }, { stallMs: 100 });
  const [response] = await once(request(server.address).end(), 'response');
  await until('the stall', () => server.calls[0]!.signal.aborted);
  await assert.rejects(buffer(response), { code: 'ECONNRESET' });
});

test('unread input stays bounded, and its caller is still missed when it goes', async (context) => {
  let input: Readable | undefined;
  const command: Work['command'] = ({ stdin }, signal) => (
    (input = stdin),
    once(signal, 'abort').then(() => 1)
  );
  const server = await serve(context, { command }, { pausedPingMs: 20 });
  const { client, call, stdin } = await server.exec();
  for (let sent = 0; sent < 1000; sent++) client.send(dataFrame(stdin, CHUNK));
  await until('a ping', () => client.frames.some(({ type }) => type === 'ping'));
  assert.ok(input!.readableLength <= LIMITS.streamBufferBytes + 3 * CHUNK.length);
  client.socket.destroy();
  await until('the abort', () => call.signal.aborted);
});

test('pings are echoed, but not without end for a caller that does not read', async (context) => {
  const server = await serve(context, { command: cat }, { unreadReplies: 10 });
  const { client, call } = await server.exec();
  client.send(pingFrame(7));
  await until('the echo', () => client.frames.some((frame) => frame.type === 'ping' && frame.id === 7));
  client.socket.pause();
  const pings = Buffer.concat(Array.from({ length: 100_000 }, () => pingFrame(1)));
  await until('the refusal', () => (client.send(pings), call.signal.aborted));
  assert.deepEqual(call.faults, ['the caller does not read its replies']);
});

test('a forwarded connection that fails or is reset leaves the others, and writes no error', async (context) => {
  const signals: AbortSignal[] = [];
  const forward: Work['forward'] = async (streams, signal) => {
    if (streams.port === 1) throw new Error('refused');
    signals.push(signal);
    await echo(streams, signal);
  };
  const { client } = await (await serve(context, { forward })).spdy('/portForward');
  const kept = forwardConnection(client, 0);
  const reset = forwardConnection(client, 1);
  const failed = forwardConnection(client, 2, '1');
  client.send(resetFrame(reset.data));
  await until('both to end', () => client.hasEnded(reset.error) && client.hasEnded(failed.error));
  assert.deepEqual(
    signals.map(({ aborted }) => aborted),
    [false, true],
  );
  assert.equal(client.received(failed.error).length, 0);
  client.send(dataFrame(kept.data, 'ping', true));
  await until('the echo', () => client.hasEnded(kept.data));
  assert.equal(String(client.received(kept.data)), 'ping');
});

test('input sent before the reset that follows our half-close is delivered', async (context) => {
  let received: string | undefined;
  const forward: Work['forward'] = async ({ connection }) => void (received = await text(connection.end()));
  const { client } = await (await serve(context, { forward })).spdy('/portForward');
  const { data } = forwardConnection(client, 0);
  await until('the half-close', () => client.hasEnded(data));
  client.send(Buffer.concat([dataFrame(data, 'last words'), resetFrame(data)]));
  assert.equal(await until('the input', () => received), 'last words');
});

test('finished connections do not count against the limit, and too many open ones close the socket', async (context) => {
  const server = await serve(context, { forward: echo }, { forwardedConnections: 3 });
  const { client, call } = await server.spdy('/portForward');
  for (let turn = 0; turn < 6; turn++) {
    const { data, error } = forwardConnection(client, turn);
    client.send(dataFrame(data, '', true));
    await until('its end', () => client.hasEnded(error));
  }
  assert.deepEqual(call.faults, []);
  for (let turn = 6; turn < 10; turn++) forwardConnection(client, turn);
  await call.ended;
  assert.deepEqual(call.faults, ['more than 3 forwarded connections']);
});

test('WebSocket v5 ends stdin with its close signal', async (context) => {
  const server = await serve(context, { command: cat });
  const { socket, messages, closed } = await server.webSocket('/exec', 'v5.channel.k8s.io');
  socket.send(Buffer.from('\x00in'));
  socket.send(Buffer.of(255, 0));
  await closed;
  assert.deepEqual(messages, ['\x01', '\x01in', '\x03{"metadata":{},"status":"Success"}']);
});

test('WebSocket v4 delivers the input that came before its close', async (context) => {
  let received: Buffer | undefined;
  const command: Work['command'] = async ({ stdin }) => ((received = await buffer(stdin!)), 0);
  const { socket, call } = await (await serve(context, { command })).webSocket('/exec', 'v4.channel.k8s.io');
  for (let sent = 0; sent < 100; sent++) socket.send(Buffer.concat([Buffer.of(0), CHUNK]));
  socket.close();
  await call.ended;
  assert.equal(received?.length, 100 * CHUNK.length);
});

test('WebSocket v4 waits for work that begins late, and for input that still moves', async (context) => {
  let signs = 0;
  const command: Work['command'] = async ({ stdin }, signal) => {
    await sleep(100, undefined, { signal });
    for await (const _ of stdin!.iterator({ destroyOnReturn: false })) stdin!.emit('progress');
    // Each of these timers is due before the one that it puts off.
    for (; signs < 30; signs++) {
      await sleep(10, undefined, { signal });
      stdin!.emit('progress');
    }
    await once(signal, 'abort');
    return 0;
  };
  const served = await serve(context, { command }, { lastInputMs: 60 });
  const { socket, call } = await served.webSocket('/exec', 'v4.channel.k8s.io');
  socket.send(Buffer.concat([Buffer.of(0), CHUNK]));
  socket.close();
  await call.ended;
  assert.equal(signs, 30);
});

test('WebSocket base64 carries text both ways', async (context) => {
  const server = await serve(context, { command: cat });
  const { socket, messages } = await server.webSocket('/exec', 'v4.base64.channel.k8s.io');
  socket.send(`0${btoa('hello')}`);
  await until('the echo', () => messages.length === 2);
  assert.deepEqual(messages, ['1', `1${btoa('hello')}`]);
});

test('an oversized WebSocket message aborts its command', async (context) => {
  const { socket, call, closed } = await (
    await serve(context, { command: cat })
  ).webSocket('/exec', 'v4.channel.k8s.io');
  socket.send(Buffer.alloc(LIMITS.frameBytes + 1));
  assert.equal((await closed)[0], 1009);
  assert.match(call.signal.reason.message, /payload/);
});

test('a WebSocket port-forward says why a port failed', async (context) => {
  const server = await serve(context, { forward: () => Promise.reject(new Error('refused')) });
  const { messages, closed } = await server.webSocket('/portForward?port=258', 'v4.channel.k8s.io');
  await closed;
  assert.deepEqual(messages, ['\x00\x02\x01', '\x01\x02\x01', '\x01refused']);
});

test.run();
