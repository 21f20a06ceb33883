import {
  CmdKind,
  decodeBody,
  decodeEnvelope,
  encodeEnvelope,
  ErrorKind,
  MsgKind,
  NO_BYTES,
  slice,
  toNumber,
  wire,
  type Envelope,
} from '../../src/protocol/envelope.ts';
import type { Outbox } from '../../src/protocol/outbox.ts';
import { printable } from '../../src/protocol/text.ts';
import { CommandError, encodeError, type Device, type DeviceLog, type Message } from './device.ts';
import { OpenStream } from './open-stream.ts';

const SLICE_BYTES = 16 * 1024;

/** The device's side of the protocol, across all its connections: commands in, replies and streams out. */
export class Endpoint {
  readonly #device: Device;
  readonly #log: DeviceLog;
  readonly #streams = new Map<number, OpenStream>();
  #outbox: Outbox | undefined;
  readonly #awaitingLink: ((outbox: Outbox) => void)[] = [];

  constructor(device: Device, log: DeviceLog) {
    this.#device = device;
    this.#log = log;
  }

  connected(outbox: Outbox): void {
    this.#outbox = outbox;
    for (const resume of this.#awaitingLink.splice(0)) resume(outbox);
  }

  disconnected(): void {
    this.#outbox?.close();
    this.#outbox = undefined;
    this.#endSession();
  }

  /** Ends every stream, with its process. */
  close(): void {
    for (const stream of this.#streams.values()) stream.close();
  }

  /** Sends a message unasked, if there is a link, and says whether there is. */
  report(message: Message): boolean {
    if (this.#outbox) this.#send(this.#outbox, 0, message);
    return this.#outbox !== undefined;
  }

  receive(packet: Uint8Array): void {
    let envelope: Envelope | undefined;
    try {
      envelope = decodeEnvelope(packet);
      this.#dispatch(envelope);
    } catch (error) {
      this.#log.warn('bad command', { error: (error as Error).message });
      if (envelope) this.#streams.get(envelope.sid)?.close();
    }
  }

  #dispatch(envelope: Envelope): void {
    const { kind, sid, payload, credit } = envelope;
    const stream = this.#streams.get(sid);
    switch (kind as CmdKind) {
      case CmdKind.DATA:
        return stream?.receiveInput(envelope);
      case CmdKind.CREDIT:
        return stream?.grant(credit);
      case CmdKind.SESSION_CLOSE:
        return stream?.close();
      case CmdKind.TTY_RESIZE: {
        const { cols, rows } = decodeBody(wire.TerminalResizeCmd, payload);
        return stream?.onResize?.(cols, rows);
      }
      case CmdKind.REJECT:
        return this.#log.warn('the gateway ends the connection', {
          reason: printable(decodeBody(wire.RejectCmd, payload).message, 500),
        });
      default:
        // A command that came twice must not run twice.
        if (!stream && this.#outbox) this.#begin(envelope, this.#outbox);
    }
  }

  #endSession(): void {
    this.#device.disconnected?.();
    for (const stream of this.#streams.values()) if (!stream.outlivesLink) stream.close();
  }

  #begin(envelope: Envelope, outbox: Outbox): void {
    const { sid, payload } = envelope;
    const isGreeting =
      (envelope.kind as CmdKind) === CmdKind.NODE_INFO_GET &&
      decodeBody(wire.NodeInfoGetCmd, payload).kind === wire.NodeInfoGetCmd.Kind.ALL;
    // Through a broker, another gateway can take over on the same connection.
    if (isGreeting) this.#endSession();
    const notice = this.#device.notices?.[envelope.kind as CmdKind];
    if (notice) return notice(payload);
    const handler = this.#device.streams[envelope.kind as CmdKind];
    if (!handler) return void this.#answer(envelope, outbox);
    const stream = new OpenStream(envelope, outbox, () => this.#nextOutbox());
    this.#streams.set(sid, stream);
    void stream.serve(async () => handler(payload, stream)).finally(() => this.#streams.delete(sid));
  }

  async #answer({ kind, sid, payload }: Envelope, outbox: Outbox): Promise<void> {
    try {
      const call =
        kind === CmdKind.SIGNAL
          ? (body: Uint8Array) => this.#signal(body)
          : this.#device.calls[kind as CmdKind];
      if (!call) throw new CommandError('not supported', { kind: ErrorKind.NOT_SUPPORTED });
      this.#send(outbox, sid, await call(payload));
    } catch (error) {
      this.#send(outbox, sid, { kind: MsgKind.ERROR, payload: encodeError(error) });
    }
  }

  #signal(body: Uint8Array): Message {
    const { sid, signal } = decodeBody(wire.SignalCmd, body);
    const stream = this.#streams.get(toNumber(sid));
    if (!stream) throw new CommandError('no such stream', { kind: ErrorKind.NOT_FOUND });
    if (signal === wire.SignalCmd.Signal.TERM) stream.onSignal?.('SIGTERM');
    if (signal === wire.SignalCmd.Signal.KILL) stream.onSignal?.('SIGKILL');
    return { kind: MsgKind.DONE };
  }

  #send(outbox: Outbox, sid: number, { kind, payload = NO_BYTES }: Message): void {
    for (const envelope of slice({ kind, sid, payload }, SLICE_BYTES))
      outbox.control(encodeEnvelope(envelope));
  }

  async #nextOutbox(): Promise<Outbox> {
    return this.#outbox ?? new Promise((resolve) => this.#awaitingLink.push(resolve));
  }
}
