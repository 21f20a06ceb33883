import type { Cause } from '../../../formats/cause.ts';
import type { CommandStreams } from '../../../kubelet/backend.ts';
import type { Envelope } from '../../../protocol/envelope.ts';
import type {
  AttachOptions,
  FollowOptions,
  JobAttachment,
  JobInput,
  JobListener,
  JobMessage,
  JobRequest,
  JobSignal,
  JobsFacet,
  Liveness,
  PeekListener,
} from '../../../session/jobs.ts';
import type { Receiver } from '../channel/inbound.ts';
import type { Link } from '../channel/link.ts';
import { SilenceTimer } from '../channel/silence-timer.ts';
import { envelopesIn, JobEnvelope } from './job-message.ts';
import { execCommand, signalProcess } from './remote-process.ts';
import { StreamInput } from './stream-input.ts';
import { StreamOutput } from './stream-output.ts';
import { terminalResizer } from './stream.ts';

const ours = (input: JobInput | undefined): StreamInput | undefined =>
  input instanceof StreamInput ? input : undefined;

/** A job is an EXEC with `job` set, and its sid is that of the EXEC's stream. */
export class MoteletJobs implements JobsFacet {
  readonly #link: Link;

  constructor(link: Link) {
    this.#link = link;
  }

  get tracksJobs(): boolean {
    return this.#link.can('kill');
  }

  get resendsOutput(): boolean {
    return this.#link.can('credit');
  }

  get mayLoseResults(): boolean {
    return this.#link.mayBeScript && !this.tracksJobs;
  }

  get pause(): JobsFacet['pause'] {
    return this.#link.quirks.processes?.pause;
  }

  createInput(sid: number): JobInput {
    return new StreamInput(sid, this.#link.quirks.inputRepeater());
  }

  start(sid: number, request: JobRequest): { bytes: number; sent: Promise<void> } {
    const { env: envs, ...rest } = request;
    const tty = this.#link.quirks.hasTerminal(request);
    const exec = { ...rest, envs, tty, stdout: true, stderr: true, job: true };
    const command = execCommand(this.#link, sid, exec);
    return { bytes: command.payload?.length ?? 0, sent: this.#link.channel.act(sid, command) };
  }

  isUnsent(sid: number): boolean {
    return this.#link.channel.whenSettled(sid) !== undefined;
  }

  signal(sid: number, signal: JobSignal): Promise<Liveness> {
    return signalProcess(this.#link, sid, signal);
  }

  close(sid: number): void {
    this.#link.channel.closeStream(sid);
  }

  follow(sid: number, listener: JobListener, options: FollowOptions): () => void {
    const input = ours(options.input);
    const receiver: Receiver = {
      receive(envelope) {
        input?.open();
        listener.message(new JobEnvelope(envelope));
      },
      grant: (bytes) => input?.grant(bytes),
      skipped: (count, next) => listener.skipped(count, new JobEnvelope(next)),
      fail: (error) => listener.failed(error),
    };
    return this.#link.channel.listen(sid, receiver, options.nextSeq, envelopesIn(options.peeked));
  }

  peek(sid: number, listener: PeekListener): { early: JobMessage[]; stop(): void } {
    const { channel } = this.#link;
    const take = (envelope: Envelope): void => listener.message(JobEnvelope.copyOf(envelope));
    const early = channel.tap(sid, { take, fail: () => listener.failed() });
    return { early: early.map((envelope) => JobEnvelope.copyOf(envelope)), stop: () => channel.untap(sid) };
  }

  isUnnumbered(sid: number): boolean {
    return this.#link.numbers(sid);
  }

  skipGaps(sid: number): void {
    this.#link.channel.skipGaps(sid);
  }

  attach(sid: number, streams: CommandStreams, options: AttachOptions): JobAttachment {
    const input = ours(options.input);
    const output = new StreamOutput(this.#link, streams, (error) => options.onStall(error), 'drop');
    const resize = terminalResizer(this.#link, sid);
    if (options.tty) streams.onResize((size) => void input?.opened.then(() => resize(size)));
    const copied = streams.stdin && input?.copyFrom(streams.stdin, this.#link).catch(() => {});
    void copied?.then(() => (options.stdinOnce ? input?.end() : undefined));
    return {
      show: (message) => envelopesIn([message]).forEach((envelope) => output.take(envelope)),
      close: () => output.close(),
    };
  }

  afterSilence(ms: number, onSilence: () => void): { stop(): void } {
    return new SilenceTimer(this.#link.channel, ms, onSilence);
  }

  noteEnd(): void {
    this.#link.noteWork();
  }

  async flush(cause: Cause): Promise<void> {
    if (this.#link.transport === 'brokered') return;
    this.#link.reject(cause);
    // All that it sent before it heard of that comes before this answer, or before it hangs up.
    await this.#link.refresh().catch(() => {});
  }
}
