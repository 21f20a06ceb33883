import { nextStreamId } from '../../../dialects/motelet/command.ts';
import type { Link } from '../../../dialects/motelet/link.ts';
import { execCommand, signalProcess } from '../../../dialects/motelet/remote-process.ts';
import { SilenceTimer } from '../../../dialects/motelet/silence-timer.ts';
import { StreamInput } from '../../../dialects/motelet/stream-input.ts';
import { MOVED } from '../../../sharding/ownership.ts';
import type { Envelope, wire } from '../../../protocol/envelope.ts';
import { InheritedStream, outputIn } from './inherited-stream.ts';
import { interrupted, NOT_RUN, notRun, outcomeIn, unsentOutcome } from './job-outcome.ts';
import type { JobOutput } from './job-output.ts';
import { endPause, pauseJob } from './job-pause.ts';
import type { Bookmark, Outcome } from './log-copy.ts';

/** For how much silence the next envelope is still awaited from a process that... */
export const PATIENCE_MS = {
  /** ...was just sent, before the pod's status says that the device has not confirmed it; */
  unconfirmed: 5000,
  /** ...the device no longer has; */
  gone: 1000,
  /** ...the device cannot be asked about, after a lost link; */
  silent: 15_000,
  /** ...the same after a planned move, in which it is unlikely to have ended; */
  moved: 3_600_000,
  /** ...was sent SIGKILL. */
  killed: 3000,
};

/** A command that is yet to be sent, or the stream of one that an earlier gateway sent. */
export type Origin = { exec: wire.ExecOrAttachCmd.$Properties } | { sid: number; hasStarted: boolean };

/** One EXEC on a basic device, followed across reconnects and gateways until its end is known. */
export class JobProcess {
  readonly sid: number;
  readonly isInherited: boolean;
  outcome: Outcome | undefined;
  mayPause = false;
  sentAt: number | undefined;
  /** When the device said that it had begun. */
  startedAt: number | undefined;
  /** The size of the command, once the device has been silent about it for a while. */
  unconfirmedBytes: number | undefined;
  /** Undefined for one without standard input, and for one whose input an earlier gateway numbered. */
  readonly input: StreamInput | undefined;
  /** Each is given its envelopes as they come, and nothing once it has ended or lost its link. */
  readonly spectators = new Set<(envelope: Envelope | undefined) => void>();
  readonly #output: JobOutput;
  readonly #onChange: () => void;
  /** The command, until it has been given to a link. That is done at most once. */
  #unsent: wire.ExecOrAttachCmd.$Properties | undefined;
  /** Until it is known which envelope is next. */
  #inherited: InheritedStream | undefined;
  /** What the last gateway knew of this stream. Undefined while its log is being gathered. */
  #legacy: Partial<Bookmark> | undefined;
  #link: Link | undefined;
  #stopListening = (): void => {};
  #nextSeq = 0;
  #sentSignal: 'TERM' | 'KILL' | undefined;
  #giveUp: SilenceTimer | undefined;
  #isDisposed = false;

  constructor(origin: Origin, output: JobOutput, onChange: () => void) {
    this.#output = output;
    this.#onChange = onChange;
    this.isInherited = 'sid' in origin;
    this.sid = 'sid' in origin ? origin.sid : nextStreamId();
    if ('sid' in origin) {
      this.#inherited = new InheritedStream();
      this.startedAt = origin.hasStarted ? 0 : undefined;
    } else {
      this.#unsent = origin.exec;
      this.#legacy = {};
      output.begin();
    }
    this.input = this.#unsent?.stdin ? new StreamInput(this.sid) : undefined;
  }

  get wasSent(): boolean {
    return !this.#unsent;
  }

  get awaitsLog(): boolean {
    return !this.#legacy;
  }

  /** Starts it on the link or, if it was started, picks up its stream there. Safe to repeat. */
  follow(link: Link): void {
    if (this.outcome || this.#isDisposed || this.#link === link || !link.channel.isOpen) return;
    const exec = this.#unsent;
    this.#link = link;
    this.#unsent = undefined;
    this.#sentSignal = undefined;
    if (this.#inherited) this.#tap(link, this.#inherited);
    else this.#listen(link);
    if (exec) void this.#send(link, exec);
    else if (this.#legacy) void this.#inquire(link);
  }

  /** Call once its log has been gathered: it goes on where that ends. Safe to repeat. */
  inherit(): void {
    if (this.#legacy || this.#isDisposed) return;
    const bookmark = this.#output.begin();
    this.#legacy = bookmark.sid === this.sid ? bookmark : {};
    const { outcome, nextSeq = 0 } = this.#legacy;
    if (bookmark.saved < bookmark.written) this.#output.onWrite();
    // A later stream shows that the pod's status has gone back in time.
    if (bookmark.notRunSid === this.sid && bookmark.sid <= this.sid)
      return this.#end(notRun('it did not run: its gateway stopped first'));
    if (nextSeq > 0) this.#confirm();
    if (outcome) return this.#end(outcome);
    this.#pickUp();
    if (this.#link?.channel.isOpen) void this.#inquire(this.#link);
  }

  /** Sends the signal, once on each link. One that was never started just ends. */
  stop(signal: 'TERM' | 'KILL'): void {
    const link = this.#link;
    if (this.#unsent) return this.#end(notRun('it did not run: it was stopped before it began'));
    if (this.outcome || !link?.channel.isOpen || this.#sentSignal === signal) return;
    // This takes back a command that has yet to leave.
    if (link.channel.whenSettled(this.sid)) return link.channel.closeStream(this.sid);
    this.#sentSignal = signal;
    void signalProcess(link, this.sid, signal).then((liveness) => {
      if (liveness !== 'unknown') return;
      // There is no way to signal it, but a small device may take this as a request to stop.
      link.channel.closeStream(this.sid);
    });
    if (signal === 'KILL')
      this.#waitThenWriteOff(link, PATIENCE_MS.killed, 'the device did not confirm that it stopped');
  }

  /** Its link is about to be closed as planned. */
  noteHandover(): void {
    this.#noteStream({ handover: 'gap' });
  }

  /** Until the next gateway has picked it up. Resolves to whether the device has done so. */
  async pause(): Promise<boolean> {
    if (!this.#link || !this.mayPause || this.startedAt === undefined) return false;
    const { sid, isPaused } = pauseJob(this.#link, this.sid);
    this.#noteStream({ pauseSid: sid });
    return isPaused;
  }

  dispose(): void {
    if (this.#isDisposed) return;
    this.#isDisposed = true;
    if (this.#unsent) this.#output.note({ notRunSid: this.sid });
    if (this.#link?.isBrokered && this.#link.cause === MOVED) this.#noteStream({ handover: 'overlap' });
    this.#giveUp?.stop();
    this.#stopListening();
    this.input?.close();
    this.#tellSpectators(undefined);
  }

  async #send(link: Link, exec: wire.ExecOrAttachCmd.$Properties): Promise<void> {
    const command = execCommand(link, this.sid, exec);
    this.sentAt = Date.now();
    try {
      await link.channel.act(this.sid, command);
    } catch (error) {
      return this.#end(unsentOutcome(error));
    }
    if (this.startedAt !== undefined || this.#sentSignal || this.#link !== link) return;
    this.#wait(link, PATIENCE_MS.unconfirmed, () => void this.#doubt(link, command.payload?.length ?? 0));
  }

  /** A device may well say nothing until the job ends, so only one that does not know the job ends the wait. */
  async #doubt(link: Link, bytes: number): Promise<void> {
    this.unconfirmedBytes = bytes;
    this.#onChange();
    const liveness = link.can('kill') ? await signalProcess(link, this.sid, 'NONE') : 'unknown';
    if (this.startedAt !== undefined || this.#link !== link) return;
    if (liveness === 'alive') this.#confirm();
    if (liveness !== 'gone') return;
    const why = `the device does not know the job, as if the command of ${bytes} bytes was too large for its MQTT library`;
    this.#waitThenWriteOff(link, PATIENCE_MS.gone, why);
  }

  #tap(link: Link, inherited: InheritedStream): void {
    const take = (envelope: Envelope): void => {
      inherited.keep(envelope, this.awaitsLog);
      if (inherited.isFull) this.inherit();
      this.#pickUp();
    };
    for (const envelope of link.channel.tap(this.sid, { take, fail: () => this.#lose() }))
      inherited.keep(envelope, this.awaitsLog);
    this.#stopListening = () => link.channel.untap(this.sid);
    this.#pickUp();
  }

  /** Only an envelope shows whether the device numbers them. */
  #pickUp(): void {
    const link = this.#link;
    const inherited = this.#inherited;
    if (!link || !this.#legacy || !inherited?.envelopes.length) return;
    this.#inherited = undefined;
    const bookmark = this.#legacy.sid ? (this.#legacy as Bookmark) : undefined;
    const hasStarted = this.startedAt !== undefined;
    const isUnnumbered = link.numbers(this.sid);
    this.#nextSeq = isUnnumbered
      ? inherited.nextUnnumbered(bookmark, this.#output.log.file, link.isBrokered)
      : inherited.nextSeq(bookmark, hasStarted);
    // No gap in the numbers would show it.
    if (isUnnumbered && (bookmark ? bookmark.mayBeBehind : hasStarted)) this.#output.markCrash();
    this.#listen(link, inherited.envelopes);
  }

  #listen(link: Link, tapped: Envelope[] = []): void {
    const receiver = {
      receive: (envelope: Envelope) => this.#receive(envelope),
      grant: (bytes: number) => this.input?.grant(bytes),
      skipped: (count: number, next: Envelope) => this.#output.markLoss(count, outputIn(next)),
      fail: (error: Error) => {
        this.#lose();
        if (link.channel.isOpen) this.#writeOff(link, `the device broke the protocol (${error.message})`);
      },
    };
    this.#stopListening = link.channel.listen(this.sid, receiver, this.#nextSeq, tapped);
  }

  #lose(): void {
    this.#giveUp?.stop();
    this.#tellSpectators(undefined);
    this.#legacy &&= { ...this.#legacy, handover: undefined };
  }

  #tellSpectators(envelope: Envelope | undefined): void {
    for (const spectator of this.spectators) spectator(envelope);
  }

  #receive(envelope: Envelope): void {
    const output = outputIn(envelope);
    this.input?.open();
    this.#tellSpectators(envelope);
    this.#nextSeq = envelope.seq + 1;
    if (this.#sentSignal !== 'KILL') this.#giveUp?.stop();
    if (output.length > 0) this.#output.write(output);
    this.#noteStream({ mayBeBehind: undefined });
    if (envelope.complete) this.#end(outcomeIn(envelope, this.startedAt !== undefined));
    else this.#confirm();
  }

  #noteStream(change: Partial<Bookmark>): void {
    if (!this.#legacy) return;
    const isNew = this.#output.log.bookmark.sid !== this.sid;
    this.#output.note({
      ...(isNew && {
        sid: this.sid,
        nextSeq: 0,
        outcome: undefined,
        handover: undefined,
        pauseSid: undefined,
      }),
      ...(!this.#inherited && { nextSeq: this.#nextSeq }),
      ...change,
    });
  }

  #confirm(): void {
    if (this.startedAt !== undefined) return;
    this.startedAt = Date.now();
    this.#onChange();
  }

  /** What a device sends while the link is down is lost, the exit code included. */
  async #inquire(link: Link): Promise<void> {
    const { handover, pauseSid } = this.#legacy ?? {};
    if (this.outcome) return;
    if (pauseSid) void endPause(link, pauseSid);
    this.#legacy = { ...this.#legacy, pauseSid: undefined };
    if (handover ?? pauseSid) this.#noteStream({ handover: undefined, pauseSid: undefined });
    const why = 'the link was lost, and the device could not say whether it still runs';
    if (handover !== 'overlap' && this.#sentSignal !== 'KILL')
      this.#waitThenWriteOff(link, handover ? PATIENCE_MS.moved : PATIENCE_MS.silent, why, {
        afterGap: true,
      });
    const liveness = await signalProcess(link, this.sid, 'NONE');
    if (this.outcome || this.#link !== link || this.#sentSignal === 'KILL') return;
    if (liveness === 'alive') {
      this.#giveUp?.stop();
      this.#confirm();
    }
    if (liveness === 'gone')
      this.#waitThenWriteOff(link, PATIENCE_MS.gone, 'it ended while the link was down', { afterGap: true });
  }

  #wait(link: Link, silenceMs: number, then: () => void): void {
    this.#giveUp?.stop();
    if (this.#isDisposed) return;
    this.#giveUp = new SilenceTimer(link.channel, silenceMs, () => link.channel.isOpen && then());
  }

  #waitThenWriteOff(link: Link, silenceMs: number, why: string, { afterGap = false } = {}): void {
    this.#wait(link, silenceMs, () => this.#writeOff(link, why, afterGap));
  }

  /** With `afterGap`, its last output may have been sent while there was no link. */
  #writeOff(link: Link, why: string, afterGap = false): void {
    this.inherit();
    // Its exit code may be waiting behind a gap.
    link.channel.skipGaps(this.sid);
    if (this.outcome) return;
    link.channel.closeStream(this.sid);
    if (afterGap || this.#output.log.bookmark.mayBeBehind) this.#output.markLoss();
    this.#end(interrupted(why));
  }

  #end(outcome: Outcome): void {
    if (this.outcome || this.#isDisposed) return;
    this.outcome = outcome;
    if (outcome.reason === NOT_RUN) this.#output.note({ notRunSid: this.sid });
    else this.#noteStream({ outcome });
    this.#link?.noteWork();
    this.dispose();
    this.#onChange();
  }
}
