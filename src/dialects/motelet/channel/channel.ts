import type { Cause } from '../../../formats/cause.ts';
import {
  CmdKind,
  decodeEnvelope,
  encodeBody,
  MsgKind,
  ProtocolError,
  wire,
  type Envelope,
} from '../../../protocol/envelope.ts';
import { Outbox } from '../../../protocol/outbox.ts';
import { TokenBucket } from '../../../protocol/token-bucket.ts';
import type { Capability } from '../../../protocol/vocabulary.ts';
import { LinkError } from '../../../session/errors.ts';
import { FLOOD_LIMITS, FLOODING } from '../../../session/flooding.ts';
import { nextStreamId } from '../../../session/stream-id.ts';
import type { Faults } from '../../../telemetry/faults.ts';
import { Calls } from './calls.ts';
import { CommandSender } from './command-sender.ts';
import { type Command } from './command.ts';
import { DeviceClock } from './device-clock.ts';
import { EarlyEnvelopes } from './early-envelopes.ts';
import type { EnvelopeConnection } from './envelope-connection.ts';
import { Inbound, type Receiver } from './inbound.ts';
import { joiner } from './joiner.ts';
import { LINK_LIMITS } from './limits.ts';
import { PacketLimit } from './packet-limit.ts';
import { Pings } from './pings.ts';
import { Progress } from './progress.ts';

const MESSAGE_BYTES = 4096;
/** A fast sensor is no flood: a reading only replaces a value in memory. */
const READING_COST = 0.1;
/** More than any envelope's own fields take. */
const ENVELOPE_BYTES = 64;

export interface ChannelListener {
  /** For each kind that a device may send unasked, what to do with its body. May throw a ProtocolError. */
  unasked: Partial<Record<number, (body: Uint8Array) => void>>;
  /** The device has passed its limit of unasked messages, and should be disconnected. */
  flooded(): void;
  closed(cause: Cause): void;
}

/** Takes a stream's envelopes as they come, while it is not yet known which is next. */
export interface Tap {
  take(envelope: Envelope): void;
  /** The connection has ended. */
  fail(): void;
}

/** Many calls and streams over one connection: it routes each envelope to whoever awaits its stream id. */
export class Channel {
  readonly outbox: Outbox;
  readonly progress: Progress;
  readonly clock = new DeviceClock();
  readonly packetLimit: PacketLimit;
  readonly #sender: CommandSender;
  readonly #calls = new Calls(this);
  readonly #pings: Pings;
  readonly #connection: EnvelopeConnection;
  readonly #faults: Faults;
  readonly #listener: ChannelListener;
  /** By stream id; an unasked message that is being joined is under its negated kind. */
  readonly #inbound = new Map<number, Inbound>();
  readonly #taps = new Map<number, Tap>();
  readonly #early = new EarlyEnvelopes();
  readonly #unasked = new TokenBucket(FLOOD_LIMITS.unaskedRate);
  #capabilities: readonly string[] = [];
  #heardAt = -Infinity;
  #pauses = 0;
  #resumedAt = -Infinity;
  #lost: LinkError | undefined;

  constructor(connection: EnvelopeConnection, faults: Faults, listener: ChannelListener) {
    this.#connection = connection;
    this.#faults = faults;
    this.#listener = listener;
    this.progress = new Progress(connection);
    this.packetLimit = new PacketLimit(connection);
    this.outbox = new Outbox((payload, onAcknowledged) => this.#publish(payload, onAcknowledged));
    this.outbox.maxChunk = this.packetLimit.maxChunk;
    this.#sender = new CommandSender(this);
    this.#pings = new Pings(this.#calls, {
      takesPing: () => this.can('ping') || this.can('pods'),
      onStatus: (body) => listener.unasked[MsgKind.NODE_STATUS]?.(body),
      publishInOrder: (packet) => connection.publish(packet, () => {}),
    });
    connection.listen({
      message: (payload) => this.#route(payload),
      unreadable: (payload, why) => this.#unreadable(payload, why),
      closed: (cause) => this.end(cause),
    });
  }

  get isOpen(): boolean {
    return !this.#lost;
  }

  /** Why it is not open. */
  get lost(): LinkError | undefined {
    return this.#lost;
  }

  can(capability: Capability): boolean {
    return this.#capabilities.includes(capability);
  }

  /** Call with what the device announces. */
  adaptTo(capabilities: readonly string[], maxPacketBytes: number | undefined): void {
    this.#capabilities = capabilities;
    this.packetLimit.ofDevice = maxPacketBytes ?? Infinity;
    this.outbox.maxChunk = this.packetLimit.maxChunk;
  }

  /** For a command whose loss the device can bear. */
  send(sid: number, command: Command): void {
    this.act(sid, command).catch(() => {});
  }

  /**
   * Resolves once the command has left. It is never sent again: a device would run it twice. If it is one that
   * acts, a rejection is a NotRunError.
   */
  act(sid: number, command: Command): Promise<void> {
    return this.#sender.send(sid, command);
  }

  /** Resolves once that command has left or failed; undefined if it has already. */
  whenSettled(sid: number): Promise<unknown> | undefined {
    return this.#sender.whenSettled(sid);
  }

  ping(): Promise<void> {
    return this.#pings.ping();
  }

  drained(withinMs: number): Promise<void> {
    return this.#pings.drained(withinMs);
  }

  /** A call has had no answer. */
  noteSilence(since: number): void {
    if (this.#heardAt < since) this.#connection.unanswered?.();
  }

  /** Returns what came early, and passes on the rest until `untap` or `listen`. The channel must be open. */
  tap(sid: number, tap: Tap): Envelope[] {
    this.#taps.set(sid, tap);
    return this.#early.take(sid);
  }

  untap(sid: number): void {
    this.#taps.delete(sid);
  }

  /** Passes a stream to the receiver, `tapped` first, until it ends, the connection does, or the result is called. */
  listen(sid: number, receiver: Receiver, nextSeq = 0, tapped: Envelope[] = []): () => void {
    this.untap(sid);
    const onEnd = (error?: Error): void => {
      this.#inbound.delete(sid);
      if (error instanceof ProtocolError) this.#fault('BadMessage', error.message);
    };
    const wasHeldUp = (): boolean =>
      this.#pauses > 0 || performance.now() < this.#resumedAt + LINK_LIMITS.gapMs;
    const inbound = new Inbound(receiver, nextSeq, { link: this, onEnd, wasHeldUp });
    this.#inbound.set(sid, inbound);
    for (const envelope of [...tapped, ...this.#early.take(sid)]) inbound.push(envelope);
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

  /** Tells the device that nobody listens to the stream any more, or takes back the command that would open it. */
  closeStream(sid: number): void {
    if (this.#sender.cancel(sid)) return;
    this.send(sid, { kind: CmdKind.SESSION_CLOSE, payload: encodeBody(wire.SessionCloseCmd, { sid }) });
  }

  /** Resolves to the decoded reply. Rejects with a DeviceError, a LinkError or a ProtocolError. See `Call`. */
  call<Reply>(
    command: Command,
    expected: MsgKind,
    decode: (body: Uint8Array) => Reply,
    sid = nextStreamId(),
  ): Promise<Reply> {
    return this.#calls.make({ sid, command, expected, decode });
  }

  /** Fails all that waits on it. The connection is left as it is. */
  end(cause: Cause): void {
    this.#lost = new LinkError(`the link to the device was lost: ${cause.message}`);
    this.#sender.close(this.#lost);
    this.outbox.close();
    for (const inbound of this.#inbound.values()) inbound.abort(this.#lost);
    for (const tap of this.#taps.values()) tap.fail();
    this.#listener.closed(cause);
  }

  #publish(payload: Uint8Array, onAcknowledged: (() => void) | undefined): void {
    const connection = this.#connection;
    if (!onAcknowledged) return connection.publish(payload);
    const { length } = payload;
    const onArrival = (): void => {
      this.progress.acknowledged(length);
      onAcknowledged();
    };
    // A script may answer nothing while it runs a command.
    const isPinged = !connection.confirmsArrival && (!connection.encoding.isForScripts || this.can('ping'));
    if (!isPinged) return connection.publish(payload, onArrival);
    // A copy: the outbox uses its buffer again after a ping that fails, when the broker's client may still hold it.
    connection.publish(Buffer.from(payload), () => {});
    this.#pings.afterArrival(length, onArrival);
  }

  #route(payload: Uint8Array): void {
    let envelope: Envelope;
    try {
      envelope = decodeEnvelope(payload);
    } catch (error) {
      return this.#unreadable(payload, (error as Error).message);
    }
    const { kind, sid, credit, timeMs } = envelope;
    const inbound = sid === 0 ? undefined : this.#inbound.get(sid);
    this.#heardAt = performance.now();
    this.progress.answered(sid);
    // One that came unasked may have lain in a queue since an earlier boot.
    if (inbound && timeMs) this.clock.note(timeMs);
    if (credit > 0) inbound?.grant(credit);
    // An envelope can be padded with fields that we do not know, so its body is no measure of its cost.
    const padding = payload.length - (kind === MsgKind.CREDIT ? 0 : envelope.payload.length);
    if (padding > ENVELOPE_BYTES) this.#connection.wasted(padding);
    if (kind !== MsgKind.CREDIT) this.#deliver(envelope, inbound);
    else if (!inbound) this.#connection.wasted(0);
  }

  #deliver(envelope: Envelope, inbound: Inbound | undefined): void {
    const { kind, sid } = envelope;
    if (inbound) inbound.push(envelope);
    else if (this.#taps.has(sid)) this.#taps.get(sid)?.take(envelope);
    else if (this.#listener.unasked[kind]) this.#routeUnasked(envelope);
    else this.#routeStray(envelope);
  }

  #unreadable(payload: Uint8Array, why: string): void {
    this.progress.disregard(payload.length);
    this.#chargeFor(payload);
    this.#fault('BadEnvelope', why);
  }

  #routeUnasked(envelope: Envelope): void {
    const { kind, seq, complete, payload } = envelope;
    // A busy pod makes many connections, and they have a limit of their own.
    const isDial = kind === MsgKind.SERVICE_DIAL && payload.length < MESSAGE_BYTES;
    if (!isDial && !this.#chargeFor(payload, kind === MsgKind.PERIPHERAL_STATUS ? READING_COST : 1)) return;
    if (seq === 0 && complete && kind !== MsgKind.POD_REPORTS) this.progress.disregard(payload.length);
    // A message stands alone, whatever became of the slices of an earlier one. Only arhat's come in any order.
    if (seq === 0 && (complete || this.can('slices'))) this.#inbound.get(-kind)?.end();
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
}
