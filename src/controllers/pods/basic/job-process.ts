import { MOVED } from '../../../sharding/claims.ts';
import { InheritedStream } from './inherited-stream.ts';
import { interrupted, NOT_RUN, notRun, outcomeIn, unsentOutcome } from './job-outcome.ts';
import type { JobOutput } from './job-output.ts';
import type { Bookmark, Outcome } from './log-copy.ts';
import type { DeviceSession } from '../../../session/device-session.ts';
import type { JobInput, JobListener, JobMessage, JobRequest, JobsFacet } from '../../../session/jobs.ts';
import { nextStreamId } from '../../../session/stream-id.ts';

/** For how much silence the next message is still awaited from a process that... */
export const TIMEOUT_MS = {
  /** ...was just sent, before the pod's status says that the device has not confirmed it; */
  unconfirmed: 5000,
  /** ...the device no longer has; */
  gone: 1000,
  /** ...the device cannot be asked about, after a lost session; */
  silent: 15_000,
  /** ...the same after a planned move, in which it is unlikely to have ended; */
  moved: 3_600_000,
  /** ...was sent SIGKILL. */
  killed: 3000,
};

type JobSession = DeviceSession & { readonly jobs: JobsFacet };

const runsJobs = (session: DeviceSession): session is JobSession => session.jobs !== undefined;

/** A command that is yet to be sent, or the stream of one that an earlier gateway sent. */
export type Origin = { exec: JobRequest } | { sid: number; hasStarted: boolean };

/** One job on a basic device, followed across reconnects and gateways until its end is known. */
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
  /** Each is given its messages as they come, and nothing once it has ended or lost its session. */
  readonly attached = new Set<(message: JobMessage | undefined) => void>();
  readonly #takesInput: boolean;
  #input: JobInput | undefined;
  readonly #output: JobOutput;
  readonly #onChange: () => void;
  /** The command, until it has been given to a session. That is done at most once. */
  #unsent: JobRequest | undefined;
  /** Until it is known which message is next. */
  #inherited: InheritedStream | undefined;
  /** What the last gateway knew of this stream. Undefined while its log is being gathered. */
  #predecessor: Partial<Bookmark> | undefined;
  #session: JobSession | undefined;
  #stopListening = (): void => {};
  #nextSeq = 0;
  #sentSignal: 'TERM' | 'KILL' | undefined;
  #deadline: { stop(): void } | undefined;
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
      this.#predecessor = {};
      output.begin();
    }
    this.#takesInput = this.#unsent?.stdin ?? false;
  }

  get wasSent(): boolean {
    return !this.#unsent;
  }

  get awaitsLog(): boolean {
    return !this.#predecessor;
  }

  /** Undefined for one without standard input, and for one whose input an earlier gateway numbered. */
  inputOn(jobs: JobsFacet): JobInput | undefined {
    if (this.#takesInput) this.#input ??= jobs.createInput(this.sid);
    if (this.#isDisposed) this.#input?.close();
    return this.#input;
  }

  /** Starts it on the session or, if it was started, picks up its stream there. Safe to repeat. */
  follow(session: DeviceSession): void {
    if (!runsJobs(session)) return;
    if (this.outcome || this.#isDisposed || this.#session === session || !session.isOpen) return;
    const exec = this.#unsent;
    this.#session = session;
    this.#unsent = undefined;
    this.#sentSignal = undefined;
    if (this.#inherited) this.#peek(session, this.#inherited);
    else this.#listen(session);
    if (exec) void this.#send(session, exec);
    else if (this.#predecessor) void this.#inquire(session);
  }

  /** Call once its log has been gathered: it goes on where that ends. Safe to repeat. */
  inherit(): void {
    if (this.#predecessor || this.#isDisposed) return;
    const bookmark = this.#output.begin();
    this.#predecessor = bookmark.sid === this.sid ? bookmark : {};
    const { outcome, nextSeq = 0 } = this.#predecessor;
    if (bookmark.saved < bookmark.written) this.#output.onWrite();
    // A later stream shows that the pod's status has gone back in time.
    if (bookmark.notRunSid === this.sid && bookmark.sid <= this.sid)
      return this.#end(notRun('it did not run: its gateway stopped first'));
    if (nextSeq > 0) this.#confirm();
    if (outcome) return this.#end(outcome);
    this.#pickUp();
    if (this.#session?.isOpen) void this.#inquire(this.#session);
  }

  /** Sends the signal, once on each session. One that was never started just ends. */
  stop(signal: 'TERM' | 'KILL'): void {
    const session = this.#session;
    if (this.#unsent) return this.#end(notRun('it did not run: it was stopped before it began'));
    if (this.outcome || !session?.isOpen || this.#sentSignal === signal) return;
    // This takes back a command that has yet to leave.
    if (session.jobs.isUnsent(this.sid)) return session.jobs.close(this.sid);
    this.#sentSignal = signal;
    void session.jobs.signal(this.sid, signal).then((liveness) => {
      if (liveness !== 'unknown') return;
      // There is no way to signal it, but a small device may take this as a request to stop.
      session.jobs.close(this.sid);
    });
    if (signal === 'KILL')
      this.#waitThenWriteOff(session, TIMEOUT_MS.killed, 'the device did not confirm that it stopped');
  }

  /** Its session is about to be closed as planned. */
  noteHandover(): void {
    this.#noteStream({ handover: 'gap' });
  }

  /** Until the next gateway has picked it up. Resolves to whether the device has done so. */
  async pause(): Promise<boolean> {
    const pause = this.#session?.jobs.pause;
    if (!pause || !this.mayPause || this.startedAt === undefined) return false;
    const { sid, isPaused } = pause(this.sid);
    this.#noteStream({ pauseSid: sid });
    return isPaused;
  }

  dispose(): void {
    if (this.#isDisposed) return;
    this.#isDisposed = true;
    if (this.#unsent) this.#output.note({ notRunSid: this.sid });
    if (this.#session?.transport === 'brokered' && this.#session.cause === MOVED)
      this.#noteStream({ handover: 'overlap' });
    this.#deadline?.stop();
    this.#stopListening();
    this.#input?.close();
    this.#tellAttached(undefined);
  }

  async #send(session: JobSession, exec: JobRequest): Promise<void> {
    this.sentAt = Date.now();
    const { bytes, sent } = session.jobs.start(this.sid, exec);
    try {
      await sent;
    } catch (error) {
      return this.#end(unsentOutcome(error));
    }
    if (this.startedAt !== undefined || this.#sentSignal || this.#session !== session) return;
    this.#wait(session, TIMEOUT_MS.unconfirmed, () => void this.#doubt(session, bytes));
  }

  /** A device may well say nothing until the job ends, so only one that does not know the job ends the wait. */
  async #doubt(session: JobSession, bytes: number): Promise<void> {
    this.unconfirmedBytes = bytes;
    this.#onChange();
    const liveness = session.jobs.tracksJobs ? await session.jobs.signal(this.sid, 'NONE') : 'unknown';
    if (this.startedAt !== undefined || this.#session !== session) return;
    if (liveness === 'alive') this.#confirm();
    if (liveness !== 'gone') return;
    const why = `the device does not know the job, as if the command of ${bytes} bytes was too large for its MQTT library`;
    this.#waitThenWriteOff(session, TIMEOUT_MS.gone, why);
  }

  #peek(session: JobSession, inherited: InheritedStream): void {
    const take = (message: JobMessage): void => {
      inherited.keep(message, this.awaitsLog);
      if (inherited.isFull) this.inherit();
      this.#pickUp();
    };
    const peek = session.jobs.peek(this.sid, { message: take, failed: () => this.#lose() });
    for (const message of peek.early) inherited.keep(message, this.awaitsLog);
    this.#stopListening = () => peek.stop();
    this.#pickUp();
  }

  /** Only a message shows whether the device numbers them. */
  #pickUp(): void {
    const session = this.#session;
    const inherited = this.#inherited;
    if (!session || !this.#predecessor || !inherited?.messages.length) return;
    this.#inherited = undefined;
    const bookmark = this.#predecessor.sid ? (this.#predecessor as Bookmark) : undefined;
    const hasStarted = this.startedAt !== undefined;
    const isUnnumbered = session.jobs.isUnnumbered(this.sid);
    this.#nextSeq = isUnnumbered
      ? inherited.nextUnnumbered(bookmark, this.#output.log.file, session.transport === 'brokered')
      : inherited.nextSeq(bookmark, hasStarted);
    // No gap in the numbers would show it.
    if (isUnnumbered && (bookmark ? bookmark.mayBeBehind : hasStarted)) this.#output.markCrash();
    this.#listen(session, inherited.messages);
  }

  #listen(session: JobSession, peeked: JobMessage[] = []): void {
    const listener: JobListener = {
      message: (message) => this.#receive(message),
      skipped: (count, next) => this.#output.markLoss(count, next.output),
      failed: (error) => {
        this.#lose();
        if (session.isOpen) this.#writeOff(session, `the device broke the protocol (${error.message})`);
      },
    };
    const options = { nextSeq: this.#nextSeq, peeked, input: this.inputOn(session.jobs) };
    this.#stopListening = session.jobs.follow(this.sid, listener, options);
  }

  #lose(): void {
    this.#deadline?.stop();
    this.#tellAttached(undefined);
    this.#predecessor &&= { ...this.#predecessor, handover: undefined };
  }

  #tellAttached(message: JobMessage | undefined): void {
    for (const onMessage of this.attached) onMessage(message);
  }

  #receive(message: JobMessage): void {
    const { output } = message;
    this.#tellAttached(message);
    this.#nextSeq = message.seq + 1;
    if (this.#sentSignal !== 'KILL') this.#deadline?.stop();
    if (output.length > 0) this.#output.write(output);
    this.#noteStream({ mayBeBehind: undefined });
    if (message.isLast) this.#end(outcomeIn(message, this.startedAt !== undefined));
    else this.#confirm();
  }

  #noteStream(change: Partial<Bookmark>): void {
    if (!this.#predecessor) return;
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

  /** What a device sends while the session is down is lost, the exit code included. */
  async #inquire(session: JobSession): Promise<void> {
    const { handover, pauseSid } = this.#predecessor ?? {};
    if (this.outcome) return;
    if (pauseSid) void session.jobs.signal(pauseSid, 'TERM');
    this.#predecessor = { ...this.#predecessor, pauseSid: undefined };
    if (handover ?? pauseSid) this.#noteStream({ handover: undefined, pauseSid: undefined });
    const why = 'the link was lost, and the device could not say whether it still runs';
    if (handover !== 'overlap' && this.#sentSignal !== 'KILL')
      this.#waitThenWriteOff(session, handover ? TIMEOUT_MS.moved : TIMEOUT_MS.silent, why, {
        afterGap: true,
      });
    const liveness = await session.jobs.signal(this.sid, 'NONE');
    if (this.outcome || this.#session !== session || this.#sentSignal === 'KILL') return;
    if (liveness === 'alive') {
      this.#deadline?.stop();
      this.#confirm();
    }
    if (liveness === 'gone')
      this.#waitThenWriteOff(session, TIMEOUT_MS.gone, 'it ended while the link was down', {
        afterGap: true,
      });
  }

  #wait(session: JobSession, silenceMs: number, then: () => void): void {
    this.#deadline?.stop();
    if (this.#isDisposed) return;
    this.#deadline = session.jobs.afterSilence(silenceMs, () => session.isOpen && then());
  }

  #waitThenWriteOff(session: JobSession, silenceMs: number, why: string, { afterGap = false } = {}): void {
    this.#wait(session, silenceMs, () => this.#writeOff(session, why, afterGap));
  }

  /** With `afterGap`, its last output may have been sent while there was no session. */
  #writeOff(session: JobSession, why: string, afterGap = false): void {
    this.inherit();
    // Its exit code may be waiting behind a gap.
    session.jobs.skipGaps(this.sid);
    if (this.outcome) return;
    session.jobs.close(this.sid);
    if (afterGap || this.#output.log.bookmark.mayBeBehind) this.#output.markLoss();
    this.#end(interrupted(why));
  }

  #end(outcome: Outcome): void {
    if (this.outcome || this.#isDisposed) return;
    this.outcome = outcome;
    if (outcome.reason === NOT_RUN) this.#output.note({ notRunSid: this.sid });
    else this.#noteStream({ outcome });
    this.#session?.jobs.noteEnd();
    this.dispose();
    this.#onChange();
  }
}
