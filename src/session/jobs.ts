import type { Cause } from '../formats/cause.ts';
import type { CommandStreams } from '../kubelet/backend.ts';
import type { ExecRequest } from './exec.ts';

export interface JobRequest extends ExecRequest {
  stdin: boolean;
  tty: boolean;
  /** Its hostPath volumes, on which it takes over the files of its namespace's earlier pods. */
  hostPaths: string[];
  /** The pod's, for aranya's image. */
  namespace?: string;
}

/** How a job ended. */
export type JobEnd =
  | { kind: 'exited'; exitCode: number }
  /** The device gave an error in place of an exit code. */
  | { kind: 'failed'; message: string }
  /** Nothing shows whether it has acted. */
  | { kind: 'unknown'; message: string }
  /** The command came too late. It has not run, and never will. */
  | { kind: 'expired'; message: string };

/** One message of a job's stream. */
export interface JobMessage {
  /** Its place in the stream, from 0. */
  readonly seq: number;
  /** Of stdout or stderr. It may be empty: any message shows that the job has begun. */
  readonly output: Uint8Array;
  /** The bytes that keeping it takes. */
  readonly size: number;
  readonly isLast: boolean;
  /** For the last message. It throws if that is unreadable, which a listener leaves to end the stream. */
  end(hadStarted: boolean): JobEnd;
}

export interface JobListener {
  /** In order, once each. */
  message(message: JobMessage): void;
  /** That many messages were lost before `next`, which follows. */
  skipped(count: number, next: JobMessage): void;
  /** The session has ended, or the device broke the protocol. Nothing is called after it. */
  failed(error: Error): void;
}

export interface PeekListener {
  /** As they come: in any order, and perhaps twice. */
  message(message: JobMessage): void;
  /** The session has ended. */
  failed(): void;
}

/** A job's standard input. Only the gateway that started the job has one, and it lasts across sessions. */
export interface JobInput {
  /** Drops what has yet to be sent. May be repeated. */
  close(): void;
}

export interface FollowOptions {
  /** The first message that is wanted. */
  nextSeq: number;
  /** From `peek`, on this session or an earlier one. They are taken before any other. */
  peeked: JobMessage[];
  input: JobInput | undefined;
}

export interface AttachOptions {
  /** Without it, the caller's input and terminal sizes go nowhere. */
  input: JobInput | undefined;
  tty: boolean;
  /** The end of the caller's input ends the job's. */
  stdinOnce: boolean;
  /** The caller reads too slowly, and must leave: a job is never slowed for one who watches. */
  onStall(error: Error): void;
}

export interface JobAttachment {
  /** Passes the message's output to the caller. */
  show(message: JobMessage): void;
  close(): void;
}

/** NONE only looks for the job. */
export type JobSignal = 'NONE' | 'TERM' | 'KILL';
export type Liveness = 'alive' | 'gone' | 'unknown';

/**
 * Jobs are the containers of a basic device: commands that the gateway starts, and that go on when the session ends.
 * A job is known by its `sid`, from `nextStreamId`, by which any gateway can find it on a later session.
 * Every method but `start` and `pause` may be repeated.
 */
export interface JobsFacet {
  /** The device keeps a list of its jobs, so `signal` starts nothing there, and works before a job has answered. */
  readonly tracksJobs: boolean;
  /** The device sends again what was not acknowledged, so a planned end of the session loses nothing. */
  readonly resendsOutput: boolean;
  /** The result of a job that ends without a session is lost, and no pause can prevent that. */
  readonly mayLoseResults: boolean;

  /** Sends nothing. For a job with `stdin`, before it is started. */
  createInput(sid: number): JobInput;
  /**
   * Call `follow` first. Never repeat it with one sid: the job would run twice. `sent` resolves once the command, of
   * that many bytes, has left. If it rejects the job surely has not run, and after a TooLargeError it never could.
   */
  start(sid: number, request: JobRequest): { bytes: number; sent: Promise<void> };
  /** Whether the command has yet to leave, so that `close` would take it back. */
  isUnsent(sid: number): boolean;
  /** Never rejects. It reaches the job's children too, and does not overtake its start. */
  signal(sid: number, signal: JobSignal): Promise<Liveness>;
  /** Tells the device that nobody listens. A small device may take that as a request to stop the job. */
  close(sid: number): void;

  /** Passes the stream to the listener until it ends or the result is called. It takes the place of a `peek`. */
  follow(sid: number, listener: JobListener, options: FollowOptions): () => void;
  /**
   * For a stream whose next message is not known yet. `early` is what came before the call, and the rest goes to the
   * listener. These messages may be kept. The session must be open.
   */
  peek(sid: number, listener: PeekListener): { early: JobMessage[]; stop(): void };
  /** Whether this session made up that stream's numbers, which then mean nothing to another. Ask after a message. */
  isUnnumbered(sid: number): boolean;
  /** Delivers now what the stream holds back for messages that are missing. */
  skipGaps(sid: number): void;
  /** Connects a caller's streams to a job that is followed. */
  attach(sid: number, streams: CommandStreams, options: AttachOptions): JobAttachment;
  /** A deadline that does not run while bytes that may be ahead of an answer are moving. */
  afterSilence(ms: number, onSilence: () => void): { stop(): void };
  /** A job has ended, which counts as work on this session. */
  noteEnd(): void;

  /**
   * Only for a device that loses what a job writes without a session. Freezes the job for some seconds, or until the
   * pause, which is a job too, is sent TERM. `isPaused` resolves when the device has answered or the session has ended.
   */
  readonly pause: ((sid: number) => { sid: number; isPaused: Promise<boolean> }) | undefined;
  /**
   * Warns the device that the session is about to end, and resolves when all that it sent before has come.
   * Never rejects. Where the warning would also reach the device's next session, it does nothing.
   */
  flush(cause: Cause): Promise<void>;
}
