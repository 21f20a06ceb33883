import { nextStreamId } from '../../link/channel.ts';
import { DeviceError } from '../../link/errors.ts';
import { exitCodeOf } from '../../link/exit-code.ts';
import type { Link } from '../../link/link.ts';
import { execCommand, signalProcess } from '../../link/remote-process.ts';
import { StreamInput } from '../../link/stream-input.ts';
import { MsgKind, type Envelope, type wire } from '../../protocol/envelope.ts';
import { INTERRUPTED, KILLED_CODE, START_ERROR_CODE } from '../../protocol/vocabulary.ts';
import type { JobOutput } from './job-logs.ts';

const LOST_OUTPUT = Buffer.from('\n[motelet: some output was lost with the link]\n');
/** How long the last envelope is still awaited from a process that... */
const PATIENCE_MS = {
  /** ...the device no longer has; */
  gone: 1000,
  /** ...the device cannot be asked about, and that says nothing after a reconnect; */
  silent: 15_000,
  /** ...was sent SIGKILL. */
  killed: 3000,
};

export interface Outcome {
  exitCode: number;
  reason: string;
  message?: string;
}

const interrupted = (why: string): Outcome => ({
  exitCode: KILLED_CODE,
  reason: INTERRUPTED,
  message: `${why}, so its outcome is unknown; it was not started again`,
});

/** One EXEC on a basic device, followed across reconnects and gateway restarts until its end is known. */
export class JobProcess {
  readonly sid: number;
  outcome: Outcome | undefined;
  /** Undefined for one without standard input, and for one whose input an earlier gateway numbered. */
  readonly input: StreamInput | undefined;
  /** Each is given its envelopes as they come, and nothing once it has ended or lost its link. */
  readonly spectators = new Set<(envelope: Envelope | undefined) => void>();
  readonly #output: JobOutput;
  readonly #onEnd: () => void;
  /** The command, until it has been sent. It is sent at most once. */
  #unsent: wire.ExecOrAttachCmd.$Properties | undefined;
  #link: Link | undefined;
  #stopListening = (): void => {};
  #nextSeq = 0;
  /** Taken over from an earlier gateway, which had some of its envelopes. */
  #isInherited: boolean;
  #sentSignal: 'TERM' | 'KILL' | undefined;
  #giveUp: NodeJS.Timeout | undefined;

  /** From a command that is yet to be sent, or from the stream id of one that an earlier gateway sent. */
  constructor(origin: wire.ExecOrAttachCmd.$Properties | number, output: JobOutput, onEnd: () => void) {
    this.#isInherited = typeof origin === 'number';
    this.sid = typeof origin === 'number' ? origin : nextStreamId();
    this.#unsent = typeof origin === 'number' ? undefined : origin;
    this.input = this.#unsent?.stdin ? new StreamInput(this.sid) : undefined;
    this.#output = output;
    this.#onEnd = onEnd;
  }

  get wasSent(): boolean {
    return !this.#unsent;
  }

  /** Starts it on the link or, if it was started, picks up its stream there. Safe to repeat. */
  follow(link: Link): void {
    if (this.outcome || this.#link === link || !link.channel.isOpen) return;
    const exec = this.#unsent;
    this.#link = link;
    this.#unsent = this.#sentSignal = undefined;
    const receiver = {
      receive: (envelope: Envelope) => this.#receive(envelope),
      grant: (bytes: number) => this.input?.grant(bytes),
      skipped: () => this.#isInherited || this.#output.write(LOST_OUTPUT),
      fail: (error: Error) => {
        clearTimeout(this.#giveUp);
        this.#tellSpectators(undefined);
        if (link.channel.isOpen) this.#writeOff(link, `the device broke the protocol (${error.message})`);
      },
    };
    this.#stopListening = link.channel.listen(this.sid, receiver, this.#nextSeq);
    if (exec) link.channel.send(this.sid, execCommand(link, this.sid, exec));
    else if (!this.outcome) void this.#inquire(link);
  }

  /** Sends the signal, once on each link. One that was never started just ends. */
  stop(signal: 'TERM' | 'KILL'): void {
    const link = this.#link;
    if (this.#unsent)
      return this.#end({ exitCode: KILLED_CODE, reason: 'Error', message: 'stopped before it began' });
    if (this.outcome || !link?.channel.isOpen || this.#sentSignal === signal) return;
    this.#sentSignal = signal;
    void signalProcess(link, this.sid, signal).then((liveness) => {
      if (liveness !== 'unknown') return;
      // There is no way to signal it, but a small device may take this as a request to stop.
      link.channel.closeStream(this.sid);
    });
    if (signal === 'KILL')
      this.#waitThenWriteOff(link, PATIENCE_MS.killed, 'the device did not confirm that it stopped');
  }

  dispose(): void {
    clearTimeout(this.#giveUp);
    this.#stopListening();
    this.input?.close();
    this.#tellSpectators(undefined);
  }

  #tellSpectators(envelope: Envelope | undefined): void {
    for (const spectator of this.spectators) spectator(envelope);
  }

  #receive(envelope: Envelope): void {
    const { kind, seq, payload, complete } = envelope;
    this.input?.open();
    this.#tellSpectators(envelope);
    const hadStarted = seq > 0;
    this.#nextSeq = seq + 1;
    this.#isInherited = false;
    if (this.#sentSignal !== 'KILL') clearTimeout(this.#giveUp);
    if ((kind === MsgKind.DATA || kind === MsgKind.STDERR) && payload.length > 0) this.#output.write(payload);
    if (!complete) return;
    if (kind !== MsgKind.ERROR) return this.#end({ exitCode: 0, reason: 'Completed' });
    const error = new DeviceError({ payload });
    const exitCode = exitCodeOf(error, hadStarted);
    if (exitCode !== undefined) return this.#end({ exitCode, reason: 'Error' });
    this.#end({
      exitCode: START_ERROR_CODE,
      reason: hadStarted ? 'Error' : 'StartError',
      message: error.message,
    });
  }

  /** What a device sends while the link is down is lost, the exit code included. */
  async #inquire(link: Link): Promise<void> {
    this.#waitThenWriteOff(
      link,
      PATIENCE_MS.silent,
      'the link was lost, and the device could not say whether it still runs',
    );
    const liveness = await signalProcess(link, this.sid, 'NONE');
    if (this.outcome || this.#link !== link || this.#sentSignal === 'KILL') return;
    if (liveness === 'alive') clearTimeout(this.#giveUp);
    if (liveness === 'gone')
      this.#waitThenWriteOff(link, PATIENCE_MS.gone, 'it ended while the link was down');
  }

  #waitThenWriteOff(link: Link, delayMs: number, why: string): void {
    clearTimeout(this.#giveUp);
    this.#giveUp = setTimeout(() => link.channel.isOpen && this.#writeOff(link, why), delayMs).unref();
  }

  #writeOff(link: Link, why: string): void {
    // Its exit code may be waiting behind a gap.
    link.channel.skipGaps(this.sid);
    if (this.outcome) return;
    link.channel.closeStream(this.sid);
    this.#end(interrupted(why));
  }

  #end(outcome: Outcome): void {
    if (this.outcome) return;
    this.outcome = outcome;
    this.#link?.noteWork();
    this.dispose();
    this.#onEnd();
  }
}
