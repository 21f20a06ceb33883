import {
  CmdKind,
  decodeBody,
  decodeEnvelope,
  ErrorKind,
  MsgKind,
  toNumber,
  wire,
  type Envelope,
} from '../../src/protocol/envelope.ts';
import type { Outbox } from '../../src/protocol/outbox.ts';
import { MAX_CHUNK } from '../../src/protocol/chunk.ts';
import { printable } from '../../src/protocol/text.ts';
import type { Capability } from '../../src/protocol/vocabulary.ts';
import { CommandError, encodeError, type Device, type DeviceLog, type Message } from './device.ts';
import { requireUnexpired, uptimeMs } from './expiry.ts';
import { MessageSender } from './message-sender.ts';
import { OpenStream } from './open-stream.ts';
import { Uploads } from './uploads.ts';

/** What every device that has an Endpoint can announce. */
export const ENDPOINT_CAPABILITIES: Capability[] = ['slices', 'ping'];
/** Samples, which the next one makes good. */
const SAMPLES = [MsgKind.PERIPHERAL_STATUS, MsgKind.USAGE];

/** The device's side of the protocol, across all its connections: commands in, replies and streams out. */
export class Endpoint {
  /** The gateway has said that it ends the present connection. */
  wasRejected = false;
  readonly #device: Device;
  readonly #log: DeviceLog;
  readonly #streams = new Map<number, OpenStream>();
  readonly #uploads = new Uploads();
  readonly #uptimeMs: () => number;
  #sender: MessageSender | undefined;
  readonly #awaitingLink: ((outbox: Outbox) => void)[] = [];

  constructor(device: Device, log: DeviceLog, uptime = uptimeMs) {
    this.#uptimeMs = uptime;
    this.#device = device;
    this.#log = log;
  }

  connected(outbox: Outbox): void {
    this.#sender = new MessageSender(outbox, this.#uptimeMs);
    for (const resume of this.#awaitingLink.splice(0)) resume(outbox);
  }

  disconnected(): void {
    this.#sender?.outbox.close();
    this.#sender = undefined;
    this.wasRejected = false;
    this.#endSession();
  }

  /** Ends every stream, with its process. */
  close(): void {
    for (const stream of this.#streams.values()) stream.close();
  }

  /** Sends a message unasked, and says whether it did: not without a link, nor a sample while that has a backlog. */
  report(message: Message): boolean {
    if (!this.#sender || (this.#sender.hasBacklog && SAMPLES.includes(message.kind))) return false;
    this.#sender.send(0, message);
    return true;
  }

  receive(packet: Uint8Array): void {
    let envelope: Envelope | undefined;
    try {
      envelope = decodeEnvelope(packet);
      this.#dispatch(envelope);
    } catch (error) {
      this.#log.warn('bad command', { error: (error as Error).message });
      if (envelope) this.#closeStream(envelope.sid);
    }
  }

  #closeStream(sid: number): void {
    this.#streams.get(sid)?.close();
    this.#uploads.close(sid);
  }

  #dispatch(envelope: Envelope): void {
    const { kind, sid, payload, credit } = envelope;
    const stream = this.#streams.get(sid);
    switch (kind as CmdKind) {
      case CmdKind.DATA:
        return stream?.receiveInput(envelope);
      case CmdKind.CREDIT:
        return stream?.grant(credit);
      case CmdKind.SLICE:
        return this.#uploads.receive(envelope);
      case CmdKind.SESSION_CLOSE:
        return this.#closeStream(sid);
      case CmdKind.TTY_RESIZE: {
        const { cols, rows } = decodeBody(wire.TerminalResizeCmd, payload);
        return stream?.onResize?.(cols, rows);
      }
      case CmdKind.REJECT:
        this.wasRejected = true;
        return this.#log.warn('the gateway ends the connection', {
          reason: printable(decodeBody(wire.RejectCmd, payload).message, 500),
        });
      default:
        // A command that came twice must not run twice.
        if (!stream && !this.#uploads.has(sid) && this.#sender) this.#accept(envelope, this.#sender);
    }
  }

  #endSession(): void {
    this.#device.disconnected?.();
    this.#uploads.closeAll();
    for (const stream of this.#streams.values()) if (!stream.outlivesLink) stream.close();
  }

  #accept(envelope: Envelope, sender: MessageSender): void {
    const { sid, uploadSid } = envelope;
    let { payload } = envelope;
    try {
      if (uploadSid) payload = this.#uploads.take(uploadSid);
      requireUnexpired(envelope, this.#uptimeMs());
    } catch (error) {
      return sender.send(sid, { kind: MsgKind.ERROR, payload: encodeError(error) });
    }
    this.#begin({ ...envelope, payload }, sender);
  }

  #begin(envelope: Envelope, sender: MessageSender): void {
    const { sid, payload } = envelope;
    const kind = envelope.kind as CmdKind;
    const request = kind === CmdKind.NODE_INFO_GET ? decodeBody(wire.NodeInfoGetCmd, payload) : undefined;
    if (request?.kind === wire.NodeInfoGetCmd.Kind.ALL) {
      // Through a broker, another gateway can take over on the same connection.
      this.#endSession();
      sender.isBrokered = request.maxChunkBytes > 0;
      sender.outbox.maxChunk = Math.min(request.maxChunkBytes || MAX_CHUNK, MAX_CHUNK);
    }
    const notice = this.#device.notices?.[kind];
    if (notice) return notice(payload);
    const handler = this.#device.streams[kind];
    if (!handler) return void this.#answer(envelope, sender);
    const stream = new OpenStream(envelope, sender.outbox, () => this.#nextOutbox());
    this.#streams.set(sid, stream);
    void stream.serve(async () => handler(payload, stream)).finally(() => this.#streams.delete(sid));
  }

  async #answer(envelope: Envelope, sender: MessageSender): Promise<void> {
    try {
      sender.send(envelope.sid, await this.#call(envelope));
    } catch (error) {
      sender.send(envelope.sid, { kind: MsgKind.ERROR, payload: encodeError(error) });
    }
  }

  #call({ kind, sid, payload, timeMs }: Envelope): Message | Promise<Message> {
    if (kind === CmdKind.PING) return { kind: MsgKind.DONE };
    if (kind === CmdKind.UPLOAD) return this.#uploads.begin(sid, payload);
    if (kind === CmdKind.SIGNAL) return this.#signal(payload);
    const call = this.#device.calls[kind as CmdKind];
    if (!call) throw new CommandError('not supported', { kind: ErrorKind.NOT_SUPPORTED });
    return call(payload, { requireUnexpired: () => requireUnexpired({ timeMs }, this.#uptimeMs()) });
  }

  #signal(body: Uint8Array): Message {
    const { sid, signal } = decodeBody(wire.SignalCmd, body);
    const stream = this.#streams.get(toNumber(sid));
    if (!stream) throw new CommandError('no such stream', { kind: ErrorKind.NOT_FOUND });
    if (signal === wire.SignalCmd.Signal.TERM) stream.onSignal?.('SIGTERM');
    if (signal === wire.SignalCmd.Signal.KILL) stream.onSignal?.('SIGKILL');
    return { kind: MsgKind.DONE };
  }

  async #nextOutbox(): Promise<Outbox> {
    return this.#sender?.outbox ?? new Promise((resolve) => this.#awaitingLink.push(resolve));
  }
}
