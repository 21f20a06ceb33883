import type { CommandStreams } from '../../../kubelet/backend.ts';
import { abortCause } from '../../../stock/waits.ts';
import type {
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
import { StockJob, type JobSurroundings } from './stock-job.ts';

/** The jobs of a stock device run in its session. Only a restart or an update goes on in the next. */
export class StockJobs implements JobsFacet {
  readonly tracksJobs = true;
  readonly resendsOutput = true;
  readonly mayLoseResults = false;
  readonly pause = undefined;
  readonly noteEnd: () => void;
  readonly #around: JobSurroundings;
  readonly #jobs = new Map<number, StockJob>();
  /** Those that were started, here or by an earlier session. */
  readonly #begun = new Set<number>();

  constructor(around: JobSurroundings, noteEnd: () => void) {
    this.#around = around;
    this.noteEnd = noteEnd;
  }

  /** Call once, before the host receives anything. */
  resume(): void {
    for (const [sid, record] of this.#around.records.all()) {
      this.#begun.add(sid);
      void this.#job(sid).resume(record);
    }
  }

  /** Call once the host is closed. */
  stopAll(): void {
    for (const job of this.#jobs.values()) job.stop(abortCause(this.#around.host.closed));
  }

  createInput(): JobInput {
    return { close() {} };
  }

  start(sid: number, { command }: JobRequest): { bytes: number; sent: Promise<void> } {
    this.#begun.add(sid);
    void this.#job(sid).start(command);
    return { bytes: Buffer.byteLength(command.join(' ')), sent: Promise.resolve() };
  }

  isUnsent(): boolean {
    return false;
  }

  async signal(sid: number, signal: JobSignal): Promise<Liveness> {
    const job = this.#begun.has(sid) ? this.#jobs.get(sid) : undefined;
    if (!job || job.stream.isOver) return 'gone';
    if (signal !== 'NONE') this.close(sid);
    return 'alive';
  }

  close(sid: number): void {
    this.#jobs.get(sid)?.stop('it was stopped');
  }

  follow(sid: number, listener: JobListener, { nextSeq, peeked }: FollowOptions): () => void {
    const { stream } = this.#job(sid);
    const earlier = [...peeked, ...stream.take(listener, nextSeq)];
    // Not before the caller has what stops it.
    queueMicrotask(() => earlier.forEach((message) => listener.message(message)));
    return () => {
      stream.leave(listener);
      if (!stream.isOver && this.#begun.has(sid)) return;
      this.#jobs.delete(sid);
      this.#begun.delete(sid);
    };
  }

  peek(sid: number, listener: PeekListener): { early: JobMessage[]; stop(): void } {
    const { stream } = this.#job(sid);
    return { early: stream.take(listener), stop: () => stream.leave(listener) };
  }

  isUnnumbered(): boolean {
    return false;
  }

  skipGaps(): void {}

  attach(_: number, { stdout }: CommandStreams): JobAttachment {
    return { show: ({ output }) => void stdout?.write(output), close() {} };
  }

  /** A job's messages do not cross the link, so no bytes can be ahead of them. */
  afterSilence(ms: number, onSilence: () => void): { stop(): void } {
    const timer = setTimeout(onSilence, ms).unref();
    return { stop: () => clearTimeout(timer) };
  }

  async flush(): Promise<void> {}

  #job(sid: number): StockJob {
    const job = this.#jobs.get(sid) ?? new StockJob(sid, this.#around);
    this.#jobs.set(sid, job);
    return job;
  }
}
