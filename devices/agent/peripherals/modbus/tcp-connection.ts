import { setMaxListeners } from 'node:events';
import { connect, type Socket } from 'node:net';
import { FairQueue } from './fair-queue.ts';

const KEEP_ALIVE_MS = 10_000;
const CONNECT_MS = 20_000;
/** When requests have gone unanswered for this long, the socket may be at fault and not the units. */
const REDIAL_AFTER_MS = 20_000;
/** How long a gateway may go on waiting for a unit after we have given up, and keep later requests waiting. */
const GRACE_MS = 5000;
/** Transaction id, protocol id, and the length of the rest. Modbus messaging on TCP/IP, 3.1.3. */
const HEADER_BYTES = 6;
const MAX_BODY_BYTES = 254;

/** Is given the unit id and the PDU of an answer. */
type Listener = (body: Buffer) => void;

/** The one connection to a host and port. It gives each answer to the request with its transaction id, or to none. */
export class TcpConnection {
  readonly queue = new FairQueue();
  /** The units that have not answered their last request. */
  readonly silentUnits = new Set<number>();
  readonly #ending = new AbortController();
  readonly #listeners = new Map<number, Listener>();
  readonly #address: { host: string; port: number };
  readonly #name: string;
  #socket: Socket | undefined;
  #connected: Promise<unknown> | undefined;
  #lastId = 0;
  /** When the first request since the last answer was to have been answered. */
  #overdueAt: number | undefined;

  constructor(address: { host: string; port: number }, name: string) {
    this.#address = address;
    this.#name = name;
    setMaxListeners(0, this.ended);
  }

  get ended(): AbortSignal {
    return this.#ending.signal;
  }

  /** How much longer the gateway may be busy with a request that has not been answered. */
  get graceMs(): number {
    return Math.ceil(Math.max((this.#overdueAt ?? -Infinity) + GRACE_MS - performance.now(), 0));
  }

  /** Dials if need be. It never settles if that fails, which ends the connection. */
  connected(): Promise<unknown> {
    const isStuck = performance.now() > (this.#overdueAt ?? Infinity) + REDIAL_AFTER_MS;
    if (!this.#connected || isStuck) this.#connected = this.#dial();
    return this.#connected;
  }

  /** The answer is due in `ms`. The listener gets it, however late, until the returned function is called. */
  send(body: Buffer, ms: number, listener: Listener): () => void {
    do this.#lastId = (this.#lastId + 1) & 0xffff;
    while (this.#listeners.has(this.#lastId));
    const id = this.#lastId;
    const header = Buffer.alloc(HEADER_BYTES);
    header.writeUInt16BE(id, 0);
    header.writeUInt16BE(body.length, 4);
    this.#listeners.set(id, listener);
    this.#overdueAt ??= performance.now() + ms;
    this.#socket?.write(Buffer.concat([header, body]));
    return () => void this.#listeners.delete(id);
  }

  end(message: string): void {
    this.#ending.abort(new Error(message));
    this.#socket?.destroy();
  }

  #dial(): Promise<unknown> {
    this.#socket?.destroy();
    this.#overdueAt = undefined;
    const socket = connect({
      ...this.#address,
      noDelay: true,
      keepAlive: true,
      keepAliveInitialDelay: KEEP_ALIVE_MS,
      timeout: CONNECT_MS,
    });
    this.#socket = socket;
    const end = (message: string): void => {
      if (socket === this.#socket) this.end(message);
    };
    let received: Buffer = Buffer.alloc(0);
    socket.on('data', (data) => (received = this.#deliver(Buffer.concat([received, data]))));
    socket.on('timeout', () => end(`no answer from ${this.#name} in ${CONNECT_MS} ms`));
    socket.on('error', (error) => end(`the connection to ${this.#name} failed: ${error.message}`));
    socket.on('close', () => end(`${this.#name} closed the connection`));
    return new Promise((resolve) => socket.once('connect', () => resolve(socket.setTimeout(0))));
  }

  /** Gives what is left after the whole frames. */
  #deliver(bytes: Buffer): Buffer {
    let rest = bytes;
    while (rest.length >= HEADER_BYTES) {
      const length = rest.readUInt16BE(4);
      if (length < 2 || length > MAX_BODY_BYTES) {
        // Where the next frame begins cannot be known.
        this.end(`${this.#name} sent something that is not Modbus TCP (length error)`);
        break;
      }
      if (rest.length < HEADER_BYTES + length) break;
      this.#overdueAt = undefined;
      this.#listeners.get(rest.readUInt16BE(0))?.(rest.subarray(HEADER_BYTES, HEADER_BYTES + length));
      rest = rest.subarray(HEADER_BYTES + length);
    }
    return rest;
  }
}
