import type { Socket } from 'node:net';
import { decodeBody, encodeBody, MsgKind, wire } from '../../../src/protocol/envelope.ts';
import { resetConnection } from '../../../src/protocol/reset-connection.ts';
import { printable } from '../../../src/protocol/text.ts';
import { CommandError, type DeviceLog, type Message, type Stream } from '../../client/device.ts';
import { carry } from '../../client/carry.ts';

const ANSWER_MS = 30_000;
const MAX_WAITING = 128;

/** Carries pods' connections to Services. Only the gateway opens streams, so each connection first asks for one. */
export class ServiceTunnels {
  /** False if there is no link. */
  readonly #report: (message: Message) => boolean;
  readonly #log: DeviceLog;
  readonly #waiting = new Map<number, { socket: Socket; deadline: NodeJS.Timeout }>();
  #tickets = 0;
  #lastRefusal = '';

  constructor(report: (message: Message) => boolean, log: DeviceLog) {
    this.#report = report;
    this.#log = log;
  }

  /** A connection that cannot be carried is reset. */
  open(socket: Socket, key: string, port: number): void {
    const ticket = (this.#tickets = (this.#tickets + 1) >>> 0);
    const deadline = setTimeout(() => this.#reset(ticket), ANSWER_MS).unref();
    socket.allowHalfOpen = true;
    this.#waiting.set(ticket, { socket: socket.setNoDelay().on('error', () => {}), deadline });
    const message = {
      kind: MsgKind.SERVICE_DIAL,
      payload: encodeBody(wire.ServiceDialMsg, { ticket, key, port }),
    };
    if (this.#waiting.size > MAX_WAITING || !this.#report(message)) this.#reset(ticket);
  }

  /** Serves SERVICE_CONNECT. */
  async serve(body: Uint8Array, stream: Stream): Promise<void> {
    const { ticket, refusal } = decodeBody(wire.ServiceConnectCmd, body);
    const socket = this.#take(ticket);
    if (!socket) throw new CommandError('the connection has gone');
    if (!refusal) return carry(socket, stream, () => resetConnection(socket));
    resetConnection(socket);
    if (refusal !== this.#lastRefusal)
      this.#log.warn('a Service was not reached', { reason: printable(refusal, 500) });
    this.#lastRefusal = refusal;
  }

  disconnected(): void {
    for (const ticket of this.#waiting.keys()) this.#reset(ticket);
  }

  #reset(ticket: number): void {
    const socket = this.#take(ticket);
    if (socket) resetConnection(socket);
  }

  #take(ticket: number): Socket | undefined {
    const { socket, deadline } = this.#waiting.get(ticket) ?? {};
    clearTimeout(deadline);
    this.#waiting.delete(ticket);
    return socket;
  }
}
