import { addAbortListener } from 'node:events';
import { MAX_UPLOAD_BYTES, WHOLE_BYTES } from '../../../protocol/blocks.ts';
import { CmdKind, encodeEnvelope, NO_BYTES, type Envelope } from '../../../protocol/envelope.ts';
import { LinkError, NotRunError, TooLargeError } from '../../../session/errors.ts';
import { messageOf } from '../../../telemetry/logger.ts';
import type { Channel } from './channel.ts';
import { CommandLane } from './command-lane.ts';
import { acts, type Command } from './command.ts';
import { noAnswer } from './errors.ts';
import { LINK_LIMITS } from './limits.ts';
import { joined, SharedBytes } from './shared-bytes.ts';
import { SilenceTimer } from './silence-timer.ts';
import { Uploader } from './uploader.ts';

/** These may be many or long, and do no harm if a broker repeats them, as it may at QoS 1. */
const PACED = [
  CmdKind.POD_PUT,
  CmdKind.POD_LIST,
  CmdKind.HEALTH_CHECKS,
  CmdKind.IDENTITY_PUT,
  CmdKind.UPLOAD,
];
/** Of the wait for an answer. The rest allows for a clock that drifts, so a command has expired when we give up. */
const VALID_SHARE = 2 / 3;

interface Unsent {
  cancel: AbortController;
  settled: Promise<unknown>;
}

/** Gets each command to a device once: at once, paced or in slices, and with an expiry if it acts. */
export class CommandSender {
  readonly #channel: Channel;
  readonly #lane: CommandLane;
  readonly #unsent = new Map<number, Unsent>();
  #uploader: Uploader | undefined;

  constructor(channel: Channel) {
    this.#channel = channel;
    this.#lane = new CommandLane(channel.outbox);
  }

  /** Resolves once the command has left. After a rejection, one that acts never will. */
  async send(sid: number, command: Command): Promise<void> {
    try {
      if (this.#channel.lost) throw this.#channel.lost;
      command.signal?.throwIfAborted();
      const isUploaded = this.#mustUpload(sid, command);
      if (!isUploaded) this.#channel.packetLimit.require(this.#envelopeOf(sid, command));
      if (!isUploaded && !this.#isPaced(command) && !this.#mustPing(command))
        return this.#publish(sid, command);
      await this.#track(sid, command, (signal) =>
        isUploaded ? this.#upload(sid, command, signal) : this.#sendWhole(sid, command, signal),
      );
    } catch (error) {
      throw acts(command) && !(error instanceof NotRunError) ? new NotRunError(messageOf(error)) : error;
    }
  }

  /** Resolves once that command has left or failed; undefined if it has already. */
  whenSettled(sid: number): Promise<unknown> | undefined {
    return this.#unsent.get(sid)?.settled;
  }

  /** Returns whether the command had yet to leave. */
  cancel(sid: number): boolean {
    const unsent = this.#unsent.get(sid);
    unsent?.cancel.abort(new LinkError('it was taken back'));
    return unsent !== undefined;
  }

  close(error: LinkError): void {
    for (const { cancel } of this.#unsent.values()) cancel.abort(error);
  }

  #mustUpload(sid: number, command: Command): boolean {
    if (command.kind === CmdKind.UPLOAD || !command.payload?.length || !this.#channel.can('slices'))
      return false;
    return (
      command.payload.length > WHOLE_BYTES || !this.#channel.packetLimit.fits(this.#envelopeOf(sid, command))
    );
  }

  #isPaced({ kind }: Command): boolean {
    return PACED.includes(kind) && (this.#channel.can('credit') || this.#channel.can('slices'));
  }

  /**
   * An answer renews our reading of the device's clock. It also shows that the link moves: if it does not, the command
   * is never sent and surely has not run, even on a device that knows no expiry.
   */
  #mustPing(command: Command): boolean {
    const { clock } = this.#channel;
    if (command.kind === CmdKind.PERIPHERAL_OPERATE) return true;
    return acts(command) && !clock.isFresh && (clock.isKnown || command.isInteractive === true);
  }

  async #track(sid: number, command: Command, work: (signal: AbortSignal) => Promise<void>): Promise<void> {
    const cancel = new AbortController();
    const { signal } = cancel;
    const onStall = (): void => cancel.abort(noAnswer());
    const { progress } = this.#channel;
    const stall = command.outlastsStall
      ? undefined
      : new SilenceTimer({ progress }, LINK_LIMITS.replyMs, onStall);
    const following = command.signal && addAbortListener(command.signal, () => this.cancel(sid));
    const sent = new Promise<void>((resolve, reject) => {
      signal.addEventListener('abort', () => reject(signal.reason as Error));
      work(signal).then(resolve, reject);
    });
    this.#unsent.set(sid, { cancel, settled: sent.catch(() => {}) });
    try {
      await sent;
    } finally {
      this.#unsent.delete(sid);
      following?.[Symbol.dispose]();
      stall?.stop();
    }
  }

  async #sendWhole(sid: number, command: Command, signal: AbortSignal): Promise<void> {
    if (!this.#isPaced(command)) return this.#confirmAndPublish(sid, command, signal);
    const { payload, ...header } = this.#envelopeOf(sid, command);
    await this.#lane.send({ header, pieces: [payload] }, { remaining: payload.length, signal });
  }

  async #upload(sid: number, command: Command, signal: AbortSignal): Promise<void> {
    const { payload = NO_BYTES, outlastsStall } = command;
    if (payload.length > MAX_UPLOAD_BYTES)
      throw new TooLargeError(
        `the command has ${payload.length} bytes, over the limit of ${MAX_UPLOAD_BYTES}`,
      );
    const bytes = payload instanceof SharedBytes ? payload : new SharedBytes(payload);
    this.#uploader ??= new Uploader(this.#channel, this.#lane);
    await this.#uploader.send({ bytes, signal, outlastsStall }, (uploadSid) =>
      this.#confirmAndPublish(sid, { ...command, payload: NO_BYTES }, signal, uploadSid),
    );
  }

  async #confirmAndPublish(
    sid: number,
    command: Command,
    signal: AbortSignal,
    uploadSid?: number,
  ): Promise<void> {
    if (this.#mustPing(command)) await this.#channel.ping();
    signal.throwIfAborted();
    // From here on it cannot be taken back, and must not be reported as if it had been.
    this.#unsent.delete(sid);
    this.#publish(sid, command, uploadSid);
  }

  #publish(sid: number, command: Command, uploadSid?: number): void {
    const size = command.payload?.length ?? 0;
    const crossingMs = size > WHOLE_BYTES ? this.#channel.progress.sendWhole(sid, size) : 0;
    this.#channel.outbox.control(
      encodeEnvelope({ ...this.#envelopeOf(sid, command, crossingMs), uploadSid }),
    );
  }

  #envelopeOf(sid: number, command: Command, crossingMs = 0): Envelope {
    const { kind, payload = NO_BYTES, credit = 0 } = command;
    const validMs = crossingMs + LINK_LIMITS.replyMs * VALID_SHARE;
    const timeMs = acts(command) ? this.#channel.clock.after(validMs) : undefined;
    return { kind, sid, seq: 0, complete: true, payload: joined(payload), credit, timeMs };
  }
}
