import type { Writable } from 'node:stream';
import { ReceiveWindow } from '../../../protocol/credit.ts';
import { CmdKind, encodeEnvelope, MsgKind, type Envelope } from '../../../protocol/envelope.ts';
import { LinkError } from '../../../session/errors.ts';
import { LINK_LIMITS } from '../channel/limits.ts';
import type { Link } from '../channel/link.ts';

export interface Sinks {
  stdout?: Writable;
  stderr?: Writable;
}

/** What to do about a slow reader: withhold that stream's credit, stop reading the link, or drop the reader. */
export type Brake = { creditFor: number } | 'pause' | 'drop';

/** Passes a stream's output to its readers, and slows the device to their pace. */
export class StreamOutput {
  readonly #link: Link;
  readonly #sinks: Sinks;
  readonly #onStall: (error: Error) => void;
  readonly #mayPause: boolean;
  readonly #window: ReceiveWindow | undefined;
  #unread = 0;
  #paused: { resume: () => void; deadline: NodeJS.Timeout } | undefined;
  #closed = false;

  constructor(link: Link, sinks: Sinks, onStall: (error: Error) => void, brake: Brake) {
    const creditFor = typeof brake === 'object' ? brake.creditFor : undefined;
    this.#mayPause = brake === 'pause';
    this.#link = link;
    this.#sinks = sinks;
    this.#onStall = onStall;
    const grant = (credit: number): void =>
      link.channel.outbox.control(encodeEnvelope({ kind: CmdKind.CREDIT, sid: creditFor, credit }));
    this.#window = creditFor === undefined ? undefined : new ReceiveWindow(grant);
  }

  /** Throws if the device overdraws its credit. */
  take({ kind, payload }: Envelope): void {
    if (kind === MsgKind.OUTPUT_END) return void this.#sinks.stdout?.end();
    if ((kind !== MsgKind.DATA && kind !== MsgKind.STDERR) || payload.length === 0) return;
    this.#window?.received(payload.length);
    const sink = kind === MsgKind.DATA ? this.#sinks.stdout : this.#sinks.stderr;
    this.#unread += payload.length;
    if (sink?.writable) sink.write(payload, () => this.#consumed(payload.length));
    else this.#consumed(payload.length);
    if (this.#unread > LINK_LIMITS.unreadBytes && !this.#paused) this.#pause();
  }

  close(): void {
    this.#closed = true;
    this.#resume();
  }

  #consumed(bytes: number): void {
    this.#unread -= bytes;
    if (!this.#closed) this.#window?.consumed(bytes);
    if (this.#unread <= LINK_LIMITS.unreadBytes) this.#resume();
  }

  #pause(): void {
    if (!this.#mayPause) return this.#onStall(new LinkError('the output came faster than it was read'));
    const message = `the output was not read for ${LINK_LIMITS.stallMs / 1000} s, and this device has no flow control`;
    const deadline = setTimeout(() => this.#onStall(new LinkError(message)), LINK_LIMITS.stallMs);
    this.#paused = { resume: this.#link.channel.pause(), deadline };
  }

  #resume(): void {
    const paused = this.#paused;
    this.#paused = undefined;
    clearTimeout(paused?.deadline);
    paused?.resume();
  }
}
