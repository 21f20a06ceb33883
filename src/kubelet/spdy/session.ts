import type { IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';
import { messageOf } from '../../telemetry/logger.ts';
import { RequestError } from '../backend.ts';
import type { Call } from '../call.ts';
import { linger } from '../stall.ts';
import { Channel } from '../streams/channel.ts';
import { Flow } from '../streams/flow.ts';
import { FrameReader } from './frame-reader.ts';
import { dataHead, FIN, pingFrame, replyFrame, resetFrame, type Frame } from './frames.ts';
import { emptyHeaderBlock, type Headers } from './header-blocks.ts';

/** A server's pings have even ids (2.6.5). */
const LIVENESS_PING = 2;
const LAST_PING = 4;

/** Throws to refuse the whole connection. */
export type StreamListener = (headers: Headers, channel: Channel) => void;

interface Stream {
  channel: Channel;
  outputEnded: boolean;
}

/** Answers 101, unless the caller does not offer the protocol. */
export function switchToSpdy({ headers, socket }: IncomingMessage, protocol: string): void {
  const offered = String(headers['x-stream-protocol-version']).split(/\s*,\s*/);
  if (!offered.includes(protocol))
    throw new RequestError('invalid', `the stream protocol must be ${protocol}`);
  socket.write(
    'HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\n' +
      `X-Stream-Protocol-Version: ${protocol}\r\n\r\n`,
  );
}

/** The server's side of SPDY as Kubernetes speaks it: the caller opens every stream, and none has a window. */
export class SpdySession {
  readonly #socket: Socket;
  readonly #call: Call;
  readonly #onStream: StreamListener;
  readonly #reader: FrameReader;
  readonly #flow: Flow;
  readonly #streams = new Map<number, Stream>();
  #lastId = 0;
  #state: 'open' | 'closing' | 'deaf' = 'open';

  constructor(socket: Socket, call: Call, onStream: StreamListener) {
    this.#socket = socket;
    this.#call = call;
    this.#onStream = onStream;
    this.#reader = new FrameReader(call.limits);
    const ping = (): void => this.#write(pingFrame(LIVENESS_PING));
    this.#flow = new Flow(socket, { pause: () => socket.pause(), resume: () => socket.resume(), ping }, call);
    socket.on('data', (chunk: Buffer) => this.#read(chunk));
    socket.once('end', () => socket.destroy());
    socket.once('close', () => call.abort(new Error('the caller has gone')));
  }

  /** Drops unfinished streams, sends `last` on its stream, and resolves when the socket has closed. */
  close(last?: { channel: Channel; bytes: Buffer }): Promise<void> {
    for (const [id, stream] of this.#streams) {
      if (stream.channel !== last?.channel) continue;
      this.#write(Buffer.concat([dataHead(id, last.bytes.length), last.bytes]));
      this.#finish(id, stream);
      this.#streams.delete(id);
      stream.channel.destroy();
    }
    for (const { channel } of this.#streams.values()) channel.destroy();
    const { lingerMs, shutdownMs } = this.#call.limits;
    if (this.#state === 'deaf') return linger(this.#socket.end(), shutdownMs);
    // The API server answers our FIN by closing on kubectl, which can cost a slow reader its last bytes.
    // So the socket is ended only when the echo of this ping shows that everything has been read.
    this.#state = 'closing';
    this.#write(pingFrame(LAST_PING));
    return linger(this.#socket, lingerMs);
  }

  #read(chunk: Buffer): void {
    if (this.#state === 'deaf') return;
    try {
      this.#reader.read(chunk, this.#onFrame);
    } catch (error) {
      this.#call.fault('kubelet-stream', messageOf(error));
      if (this.#state === 'closing') this.#socket.destroy();
      this.#state = 'deaf';
      this.#call.abort(new Error(`SPDY: ${messageOf(error)}`));
    }
  }

  readonly #onFrame = (frame: Frame): void => {
    switch (frame.type) {
      case 'data':
        return this.#receive(frame.id, frame.bytes, frame.fin);
      case 'open':
        return this.#open(frame.id, frame.headers, frame.fin);
      case 'reset':
        return this.#reset(frame.id);
      case 'ping':
        if (frame.id % 2 === 1) this.#reply(pingFrame(frame.id));
        else if (frame.id === LAST_PING && this.#state === 'closing') this.#socket.end();
        return;
      case 'go-away':
        this.#socket.end();
        return this.#call.abort(new Error('the caller has gone'));
      case 'reply':
        throw new Error('a reply to a stream that we never opened');
    }
  };

  #open(id: number, headers: Headers, fin: boolean): void {
    if (id % 2 === 0 || id <= this.#lastId) throw new Error('stream ids must be odd and must rise');
    if (this.#state !== 'open' || this.#call.signal.aborted) return;
    this.#reply(replyFrame(id, emptyHeaderBlock(this.#lastId === 0)));
    this.#lastId = id;
    const writer = {
      send: (bytes: Buffer) => {
        this.#write(dataHead(id, bytes.length));
        this.#write(bytes);
      },
      finish: () => this.#finish(id, stream),
      close: (cutShort: boolean) => {
        if (this.#streams.delete(id) && cutShort) this.#write(resetFrame(id));
      },
    };
    const stream: Stream = {
      channel: new Channel(writer, this.#flow, this.#call.limits),
      outputEnded: false,
    };
    this.#streams.set(id, stream);
    this.#onStream(headers, stream.channel);
    if (fin) stream.channel.receiveEnd();
  }

  #receive(id: number, bytes: Buffer, fin: boolean): void {
    if (id % 2 === 0 || (id > this.#lastId && this.#state === 'open')) {
      throw new Error('data for a stream that was never opened');
    }
    // Data may have been under way when we closed its stream.
    const channel = this.#streams.get(id)?.channel;
    channel?.receive(bytes);
    if (fin) channel?.receiveEnd();
  }

  #reset(id: number): void {
    const stream = this.#streams.get(id);
    // kubectl resets a stream as soon as it has our FIN. What it sent before must still be delivered.
    if (!stream || stream.outputEnded) return stream?.channel.receiveEnd();
    this.#streams.delete(id);
    stream.channel.emit('reset');
    stream.channel.destroy();
  }

  #finish(id: number, stream: Stream): void {
    stream.outputEnded = true;
    this.#write(dataHead(id, 0, FIN));
  }

  #reply(frame: Buffer): void {
    this.#flow.countReply();
    this.#write(frame);
  }

  #write(bytes: Buffer): void {
    if (!this.#socket.writable) return;
    this.#flow.batch();
    this.#socket.write(bytes);
  }
}
