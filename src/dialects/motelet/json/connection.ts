import { REPLACED, type Connection, type Identity, type Traffic } from '../../../broker/connection.ts';
import type { Cause } from '../../../formats/cause.ts';
import { decodeEnvelope, encodeEnvelope, MsgKind } from '../../../protocol/envelope.ts';
import { FieldError } from '../../../protocol/json-body.ts';
import { messageFromJson } from '../../../protocol/json-envelopes.ts';
import { printable } from '../../../protocol/text.ts';
import type { EnvelopeConnection, EnvelopeListener } from '../channel/envelope-connection.ts';
import { topicOf } from '../channel/topics.ts';
import type { EarlyMessage } from './early-messages.ts';
import { JSON_ENCODING, JSON_GROWTH } from './encoding.ts';

const MAX_STREAMS = 1024;
const STREAM_KINDS: number[] = [MsgKind.DATA, MsgKind.STDERR, MsgKind.ERROR];
/** JSON needs no more than this for an envelope's bytes; the rest is padding. */
const maxBytesFor = (envelope: Uint8Array): number => 1024 + JSON_GROWTH * envelope.length;

const sum = (a: Traffic, b: Traffic): Traffic => ({
  received: a.received + b.received,
  sent: a.sent + b.sent,
});

/** Where a message came from: a connection of the device's, here or at another replica. */
type Publisher = Pick<Connection, 'traffic' | 'isOpen' | 'wasted' | 'close'>;

/** A device that speaks JSON, as one that speaks protobuf. Everything above it, limits included, is the same. */
export class JsonConnection implements EnvelopeConnection {
  readonly encoding = JSON_ENCODING;
  readonly identity: Identity;
  readonly transport: Connection['transport'];
  readonly remoteAddress: string;
  readonly #subscriber: Connection;
  /** The device's other connections, which only publish. */
  readonly #publishers = new Set<Publisher>();
  /** The next `seq` of each unfinished stream. It outlasts a connection, as a job's stream does. */
  readonly #counts: Map<number, number>;
  /** The latest streams in which the device has left `seq` out. */
  readonly #numbered: Set<number>;
  readonly #takeEarly: () => EarlyMessage[];
  #pastTraffic: Traffic = { received: 0, sent: 0 };
  #sender: Publisher;
  #pauses = 0;
  #listener: EnvelopeListener | undefined;

  constructor(subscriber: Connection, previous: JsonConnection | undefined, takeEarly: () => EarlyMessage[]) {
    this.#takeEarly = takeEarly;
    this.#subscriber = this.#sender = subscriber;
    this.identity = subscriber.identity;
    this.transport = subscriber.transport;
    this.remoteAddress = subscriber.remoteAddress;
    this.#counts = previous ? previous.#counts : new Map();
    this.#numbered = previous ? previous.#numbered : new Set();
  }

  get isOpen(): boolean {
    return this.#subscriber.isOpen;
  }

  get confirmsArrival(): boolean {
    return this.#subscriber.confirmsArrival;
  }

  get maxPacketBytes(): number | undefined {
    return this.#subscriber.maxPacketBytes;
  }

  get traffic(): Traffic {
    return [this.#subscriber, ...this.#publishers]
      .map(({ traffic }) => traffic)
      .reduce(sum, this.#pastTraffic);
  }

  readonly wasted = (bytes: number): void => this.#sender.wasted(bytes);

  numbers(sid: number): boolean {
    return this.#numbered.has(sid);
  }

  listen(listener: EnvelopeListener): void {
    this.#listener = listener;
    const closed = (cause: Cause): void => {
      this.#listener = undefined;
      listener.closed(cause);
      if (cause !== REPLACED) for (const publisher of this.#publishers) publisher.close(cause);
    };
    this.#subscriber.listen({ message: (payload) => this.#receive(this.#subscriber, payload), closed });
  }

  started(): void {
    // The connection that has now subscribed kept its own.
    for (const { publisher, payload } of this.#takeEarly())
      if (publisher !== this.#subscriber) this.relay(publisher, payload);
  }

  relay(publisher: Publisher, payload: Uint8Array): void {
    for (const closed of [...this.#publishers].filter(({ isOpen }) => !isOpen)) {
      this.#pastTraffic = sum(this.#pastTraffic, closed.traffic);
      this.#publishers.delete(closed);
    }
    if (publisher !== this.#subscriber) this.#publishers.add(publisher);
    // Pausing would only make it open another connection. This slows all of them.
    if (this.#pauses > 0) publisher.wasted(payload.length);
    this.#receive(publisher, payload);
  }

  publish(payload: Uint8Array, onAcknowledged?: () => void): void {
    this.#send(JSON_ENCODING.encodeCommand(decodeEnvelope(payload)), onAcknowledged);
  }

  pause(): () => void {
    const resume = this.#subscriber.pause();
    this.#pauses++;
    return () => {
      this.#pauses--;
      resume();
    };
  }

  unanswered(): void {
    this.#subscriber.unanswered?.();
  }

  close(cause: Cause): void {
    this.#subscriber.close(cause);
  }

  #send(json: Uint8Array, onAcknowledged?: () => void): void {
    this.#subscriber.publish(
      topicOf(JSON_ENCODING, this.identity.topicNamespace, 'cmd'),
      json,
      onAcknowledged,
    );
  }

  #receive(sender: Publisher, payload: Uint8Array): void {
    this.#sender = sender;
    let message: ReturnType<typeof messageFromJson>;
    try {
      message = messageFromJson(payload);
    } catch (error) {
      return this.#refuse(payload, error as Error);
    }
    const { kind, sid, complete, seq = this.#counts.get(sid) ?? 0 } = message;
    if (kind !== (MsgKind.CREDIT as number)) {
      this.#counts.delete(sid);
      if (!complete) this.#counts.set(sid, seq + 1);
      if (this.#counts.size > MAX_STREAMS) this.#counts.delete(this.#counts.keys().next().value ?? sid);
    }
    if (message.seq === undefined && STREAM_KINDS.includes(kind)) this.#numbered.add(sid);
    if (this.#numbered.size > MAX_STREAMS) this.#numbered.delete(this.#numbered.keys().next().value ?? sid);
    const envelope = encodeEnvelope({ ...message, seq });
    if (payload.length > maxBytesFor(envelope)) sender.wasted(payload.length);
    this.#listener?.message(envelope);
  }

  #refuse(payload: Uint8Array, error: Error): void {
    const field = printable(error instanceof FieldError ? error.field : '', 200);
    const message = printable(error.message, 600);
    this.#send(Buffer.from(JSON.stringify({ kind: 'BAD_MESSAGE', body: { field, message } })));
    this.#listener?.unreadable?.(payload, message);
  }
}
