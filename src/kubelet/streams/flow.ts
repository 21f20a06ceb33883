import type { Socket } from 'node:net';
import type { Call } from '../call.ts';
import { abortOnStall } from '../stall.ts';

/** How a protocol stops reading, and how it writes something harmless. */
export interface FlowControl {
  pause(): void;
  resume(): void;
  ping(): void;
}

/** Back-pressure for the channels of one socket. Neither protocol has windows: only TCP pushes back. */
export class Flow {
  readonly #socket: Socket;
  readonly #control: FlowControl;
  readonly #call: Call;
  readonly #fullChannels = new Set<object>();
  #waitingWriters: (() => void)[] = [];
  #unreadReplies = 0;
  #pings: NodeJS.Timeout | undefined;

  constructor(socket: Socket, control: FlowControl, call: Call) {
    this.#socket = socket;
    this.#control = control;
    this.#call = call;
    const stopWatching = abortOnStall(socket, call);
    socket.on('drain', () => this.#wakeWriters());
    socket.once('close', () => {
      stopWatching();
      clearInterval(this.#pings);
      this.#wakeWriters();
    });
  }

  /** Sends all that is written in this tick as one write. */
  batch(): void {
    if (this.#socket.writableCorked) return;
    this.#socket.cork();
    process.nextTick(() => this.#socket.uncork());
  }

  whenWritable(proceed: () => void): void {
    if (this.#congested) this.#waitingWriters.push(proceed);
    else proceed();
  }

  /** Replies cannot wait for room, so a caller that asks without reading is refused. */
  countReply(): void {
    if (this.#congested && ++this.#unreadReplies > this.#call.limits.unreadReplies) {
      throw new Error('the caller does not read its replies');
    }
  }

  holdInput(channel: object): void {
    if (this.#fullChannels.size === 0 && !this.#socket.destroyed) {
      this.#control.pause();
      this.#pings ??= setInterval(() => this.#pingIfPaused(), this.#call.limits.pausedPingMs);
    }
    this.#fullChannels.add(channel);
  }

  releaseInput(channel: object): void {
    if (this.#fullChannels.delete(channel) && this.#fullChannels.size === 0) this.#control.resume();
  }

  get #congested(): boolean {
    return (
      this.#socket.writableNeedDrain && this.#socket.writableLength >= this.#call.limits.socketBufferBytes
    );
  }

  #pingIfPaused(): void {
    if (this.#fullChannels.size > 0 && this.#socket.writableLength === 0) this.#control.ping();
  }

  #wakeWriters(): void {
    this.#unreadReplies = 0;
    const writers = this.#waitingWriters;
    this.#waitingWriters = [];
    for (const proceed of writers) proceed();
  }
}
