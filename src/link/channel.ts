import type { Cause, Connection } from '../broker/connection.ts';
import { Budget } from '../protocol/budget.ts';
import {
  CmdKind,
  decodeEnvelope,
  encodeBody,
  encodeEnvelope,
  MsgKind,
  ProtocolError,
  wire,
  type Envelope,
} from '../protocol/envelope.ts';
import { Outbox } from '../protocol/outbox.ts';
import { streamIds } from '../protocol/stream-ids.ts';
import type { Faults } from '../telemetry/faults.ts';
import { EarlyEnvelopes } from './early-envelopes.ts';
import { LinkError } from './errors.ts';
import { Inbound, type Receiver } from './inbound.ts';
import { joiner } from './joiner.ts';
import { LINK_LIMITS } from './limits.ts';

/** One sequence for the whole process, so that ids do not repeat across a device's connections. */
export const nextStreamId = streamIds();

export const FLOODING: Cause = {
  reason: 'MessageRate',
  message: `it sent more than the limit of ${LINK_LIMITS.unaskedRate.perSecond} unasked messages a second`,
};
const MESSAGE_BYTES = 4096;
/** A fast sensor is no flood: a reading only replaces a value in memory. */
const READING_COST = 0.1;
/** More than any envelope's own fields take. */
const ENVELOPE_BYTES = 64;

export interface Command {
  kind: CmdKind;
  payload?: Uint8Array;
}

export interface ChannelListener {
  /** For each kind that a device may send unasked, what to do with its body. May throw a ProtocolError. */
  unasked: Partial<Record<number, (body: Uint8Array) => void>>;
  /** The device has passed its limit of unasked messages, and should be disconnected. */
  flooded(): void;
  closed(cause: Cause): void;
}

/** Many calls and streams over one connection: it routes each envelope to whoever awaits its stream id. */
export class Channel {
  readonly outbox: Outbox;
  readonly #connection: Connection;
  readonly #faults: Faults;
  readonly #listener: ChannelListener;
  /** By stream id; an unasked message that is being joined is under its negated kind. */
  readonly #inbound = new Map<number, Inbound>();
  readonly #early = new EarlyEnvelopes();
  readonly #unasked = new Budget(LINK_LIMITS.unaskedRate);
  #pauses = 0;
  #resumedAt = -Infinity;
  #lost: LinkError | undefined;

  constructor(connection: Connection, faults: Faults, listener: ChannelListener) {
    this.#connection = connection;
    this.#faults = faults;
    this.#listener = listener;
    this.outbox = new Outbox((payload, onAcknowledged) => connection.publish(payload, onAcknowledged));
    connection.listen({
      message: (payload) => this.#route(payload),
      unreadable: (payload, why) => this.#unreadable(payload, why),
      closed: (cause) => this.#closed(cause),
    });
  }

  get isOpen(): boolean {
    return !this.#lost;
  }

  /** Sends a whole command. It is never sent again: a device would run it twice. */
  send(sid: number, command: Command & { credit?: number }): void {
    this.outbox.control(encodeEnvelope({ ...command, sid, complete: true }));
  }

  /** Passes a stream to the receiver until it ends, the connection does, or the result is called. */
  listen(sid: number, receiver: Receiver, nextSeq = 0): () => void {
    const onEnd = (error?: Error): void => {
      this.#inbound.delete(sid);
      if (error instanceof ProtocolError) this.#fault('BadMessage', error.message);
    };
    const wasHeldUp = (): boolean =>
      this.#pauses > 0 || performance.now() < this.#resumedAt + LINK_LIMITS.gapMs;
    const inbound = new Inbound(receiver, nextSeq, onEnd, wasHeldUp);
    this.#inbound.set(sid, inbound);
    for (const envelope of this.#early.take(sid)) inbound.push(envelope);
    if (this.#lost) inbound.abort(this.#lost);
    return () => inbound.end();
  }

  /** Stops reading from the device until the result is called. It is the only brake on one without credit. */
  pause(): () => void {
    const resume = this.#connection.pause();
    this.#pauses++;
    return () => {
      this.#pauses--;
      this.#resumedAt = performance.now();
      resume();
    };
  }

  /** Delivers now what the stream holds back for envelopes that are missing. */
  skipGaps(sid: number): void {
    this.#inbound.get(sid)?.skipGaps();
  }

  /** Tells the device that nobody listens to the stream any more. */
  closeStream(sid: number): void {
    this.send(sid, { kind: CmdKind.SESSION_CLOSE, payload: encodeBody(wire.SessionCloseCmd, { sid }) });
  }

  /**
   * Resolves to the decoded reply. `decode` runs as the reply arrives, before any later message is
   * handled. Rejects with a DeviceError, a LinkError or a ProtocolError.
   */
  async call<Reply>(
    command: Command,
    expected: MsgKind,
    decode: (body: Uint8Array) => Reply,
  ): Promise<Reply> {
    const sid = nextStreamId();
    let deadline: NodeJS.Timeout | undefined;
    try {
      return await new Promise<Reply>((resolve, reject) => {
        const stop = this.listen(
          sid,
          joiner(expected, (body) => resolve(decode(body)), reject),
        );
        deadline = setTimeout(() => {
          stop();
          reject(new LinkError(`the device did not answer within ${LINK_LIMITS.replyMs / 1000} s`));
          this.#connection.unanswered?.();
        }, LINK_LIMITS.replyMs);
        this.send(sid, command);
      });
    } finally {
      clearTimeout(deadline);
    }
  }

  #route(payload: Uint8Array): void {
    let envelope: Envelope;
    try {
      envelope = decodeEnvelope(payload);
    } catch (error) {
      return this.#unreadable(payload, (error as Error).message);
    }
    const { kind, sid, credit } = envelope;
    const inbound = sid === 0 ? undefined : this.#inbound.get(sid);
    if (credit > 0) inbound?.grant(credit);
    // An envelope can be padded with fields that we do not know, so its body is no measure of its cost.
    const padding = payload.length - (kind === MsgKind.CREDIT ? 0 : envelope.payload.length);
    if (padding > ENVELOPE_BYTES) this.#connection.wasted(padding);
    if (kind === MsgKind.CREDIT) return;
    if (inbound) inbound.push(envelope);
    else if (this.#listener.unasked[kind]) this.#routeUnasked(envelope);
    else this.#routeStray(envelope);
  }

  #unreadable(payload: Uint8Array, why: string): void {
    this.#chargeFor(payload);
    this.#fault('BadEnvelope', why);
  }

  #routeUnasked(envelope: Envelope): void {
    const { kind, seq, complete, payload } = envelope;
    // A busy pod makes many connections, and they have a limit of their own.
    const isDial = kind === MsgKind.SERVICE_DIAL && payload.length < MESSAGE_BYTES;
    if (!isDial && !this.#chargeFor(payload, kind === MsgKind.PERIPHERAL_STATUS ? READING_COST : 1)) return;
    // A whole message stands alone, whatever became of the slices of an earlier one.
    if (seq === 0 && complete) this.#inbound.get(-kind)?.end();
    if (!this.#inbound.has(-kind)) {
      const onBody = this.#listener.unasked[kind] ?? ((): void => {});
      const onFailure = (error: Error): void => {
        if (error instanceof LinkError && this.isOpen) this.#fault('LostEnvelope', error.message);
      };
      this.listen(-kind, joiner(kind, onBody, onFailure));
    }
    this.#inbound.get(-kind)?.push(envelope);
  }

  #routeStray(envelope: Envelope): void {
    if (envelope.sid === 0 || MsgKind[envelope.kind] === undefined) {
      this.#chargeFor(envelope.payload);
      return this.#fault('UnexpectedMessage', `kind ${envelope.kind} was not asked for`);
    }
    this.#early.hold(envelope);
    // The tail of a stream that we closed looks the same, and is no cause for a log line.
    this.#faults.count('UnknownStream');
    this.#connection.wasted(envelope.payload.length);
  }

  /** Returns whether the device is still within its limit. */
  #chargeFor({ length }: Uint8Array, cost = 1): boolean {
    if (this.#unasked.spend(cost + Math.floor(length / MESSAGE_BYTES)) === 0) return true;
    this.#fault(FLOODING.reason, FLOODING.message);
    this.#listener.flooded();
    return false;
  }

  #fault(kind: string, detail: string): void {
    this.#faults.report(kind, this.#connection.identity.device, detail);
  }

  #closed(cause: Cause): void {
    this.#lost = new LinkError(`the link to the device was lost: ${cause.message}`);
    this.outbox.close();
    for (const inbound of this.#inbound.values()) inbound.abort(this.#lost);
    this.#listener.closed(cause);
  }
}
