import type { IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';
import { WebSocketServer, type WebSocket } from 'ws';
import { messageOf } from '../../telemetry/logger.ts';
import { RequestError } from '../backend.ts';
import type { Call } from '../call.ts';
import { linger } from '../stall.ts';
import { Channel } from '../streams/channel.ts';
import { Flow } from '../streams/flow.ts';

const V5 = 'v5.channel.k8s.io';
const BASE64 = 'v4.base64.channel.k8s.io';
const PROTOCOLS = [V5, 'v4.channel.k8s.io', BASE64];
/** In v5, a message on this channel ends the input of the channel that it names. */
const CLOSE_SIGNAL = 255;
const ASCII_ZERO = 48;
const NORMAL_CLOSURE = 1000;
const NO_CLOSE_FRAME = 1006;

/** Numbered channels on one WebSocket: the first byte of each message says which. */
export class WebSocketSession {
  readonly #socket: Socket;
  readonly #webSocket: WebSocket;
  readonly #call: Call;
  readonly #flow: Flow;
  readonly #channels = new Map<number, Channel>();
  #lastInput: NodeJS.Timeout | undefined;

  /** Answers 101, or throws without having answered. */
  constructor(request: IncomingMessage, call: Call) {
    const webSocket = handshake(request, call);
    this.#socket = request.socket;
    this.#webSocket = webSocket;
    this.#call = call;
    this.#flow = new Flow(request.socket, webSocket, call);
    webSocket.on('message', (message: Buffer) => this.#guard(() => this.#receive(message)));
    webSocket.on('ping', (payload) =>
      this.#guard(() => {
        this.#flow.countReply();
        webSocket.pong(payload);
      }),
    );
    webSocket.on('error', (error) => this.#refuse(error));
    webSocket.once('close', (code) => this.#onClose(code));
  }

  open(number: number): Channel {
    const writer = { send: (bytes: Buffer) => this.send(number, bytes), finish() {}, close() {} };
    const channel = new Channel(writer, this.#flow, this.#call.limits);
    this.#channels.set(number, channel);
    return channel;
  }

  /** Does not wait for room: for the few bytes that open or end a channel. */
  send(number: number, bytes: Buffer): void {
    if (this.#webSocket.readyState !== this.#webSocket.OPEN) return;
    this.#webSocket.send(
      this.#webSocket.protocol === BASE64
        ? String.fromCharCode(ASCII_ZERO + number) + bytes.toString('base64')
        : Buffer.concat([Buffer.of(number), bytes]),
    );
  }

  /** Starts the closing handshake. Input that is under way is still delivered. */
  endOutput(): void {
    this.#webSocket.close(NORMAL_CLOSURE);
  }

  /** Drops unfinished channels, and resolves when the socket has closed. */
  close(): Promise<void> {
    clearTimeout(this.#lastInput);
    for (const channel of this.#channels.values()) channel.destroy();
    this.#channels.clear();
    this.endOutput();
    return linger(this.#socket, this.#call.limits.lingerMs);
  }

  #receive(message: Buffer): void {
    const [first, second] = message;
    const { protocol } = this.#webSocket;
    if (first === undefined) return;
    if (protocol === BASE64) {
      this.#channels.get(first - ASCII_ZERO)?.receive(Buffer.from(message.toString('latin1', 1), 'base64'));
    } else if (protocol === V5 && first === CLOSE_SIGNAL) {
      if (message.length !== 2) throw new Error('a close signal must name one channel');
      this.#channels.get(second!)?.receiveEnd();
    } else {
      // As a kubelet does, drop what comes on a channel that is not in use.
      this.#channels.get(first)?.receive(message.subarray(1));
    }
  }

  /** Before v5, closing is a caller's only way to end its input, so the work gets to take it in for as long as that moves. */
  #onClose(code: number): void {
    const gone = (): void => this.#call.abort(new Error('the caller has gone'));
    const reading = [...this.#channels.values()].filter((channel) => channel.readable);
    if (code === NO_CLOSE_FRAME || reading.length === 0) return gone();
    const refresh = (): unknown => this.#lastInput?.refresh();
    // Work that has yet to begin has a deadline of its own.
    const isAwaited = (channel: Channel): boolean => channel.readableLength > 0 && !channel.readableDidRead;
    this.#lastInput = setTimeout(
      () => (reading.some(isAwaited) ? refresh() : gone()),
      this.#call.limits.lastInputMs,
    );
    for (const channel of reading) channel.on('progress', refresh).receiveEnd();
  }

  #guard(action: () => void): void {
    try {
      action();
    } catch (error) {
      this.#refuse(error);
    }
  }

  #refuse(error: unknown): void {
    this.#call.fault('kubelet-stream', messageOf(error));
    this.#call.abort(new Error(`WebSocket: ${messageOf(error)}`));
    void linger(this.#socket, this.#call.limits.shutdownMs);
    this.#webSocket.removeAllListeners('message').removeAllListeners('ping');
  }
}

function handshake(request: IncomingMessage, { limits }: Call): WebSocket {
  const offered = (request.headers['sec-websocket-protocol'] ?? '').split(/\s*,\s*/);
  const protocol = offered.find((each) => PROTOCOLS.includes(each));
  if (!protocol) throw new RequestError('invalid', `the subprotocol must be one of ${PROTOCOLS.join(', ')}`);
  const options = {
    noServer: true,
    clientTracking: false,
    autoPong: false,
    maxPayload: limits.frameBytes,
    closeTimeout: limits.lingerMs,
    handleProtocols: () => protocol,
  };
  let accepted: WebSocket | undefined;
  let problem = 'the caller has gone';
  // With no `verifyClient`, ws decides before it returns.
  new WebSocketServer(options)
    .on('wsClientError', (error) => (problem = error.message))
    .handleUpgrade(request, request.socket, Buffer.alloc(0), (webSocket) => (accepted = webSocket));
  if (!accepted) throw new RequestError('invalid', problem);
  return accepted;
}
