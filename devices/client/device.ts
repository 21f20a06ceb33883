import type { Readable, Writable } from 'node:stream';
import { encodeBody, ErrorKind, wire, type CmdKind, type MsgKind } from '../../src/protocol/envelope.ts';

/** An error that the gateway is told as it is. */
export class CommandError extends Error {
  readonly kind: ErrorKind;
  readonly code: number;

  constructor(
    message: string,
    { kind = ErrorKind.COMMON, code = 0 }: { kind?: ErrorKind; code?: number } = {},
  ) {
    super(message);
    this.kind = kind;
    this.code = code;
  }
}

export function encodeError(error: unknown): Uint8Array {
  const description = error instanceof Error ? error.message : String(error);
  const { kind, code } = error instanceof CommandError ? error : { kind: ErrorKind.COMMON, code: 0 };
  return encodeBody(wire.ErrorMsg, { kind, code, description });
}

/** Ends a stream's handler the way its process ended. */
export function exitWith(code: number): void {
  if (code !== 0) throw new CommandError(`exit status ${code}`, { code });
}

export interface Message {
  kind: MsgKind;
  payload?: Uint8Array;
}

/** One open stream, as its handler sees it. */
export interface Stream {
  /** Aborted when nobody listens any more. The handler must then end what it started. */
  readonly signal: AbortSignal;
  /** Says that it has begun. Input goes to `input`, which is ended with it. */
  start(input?: Writable): void;
  /** Resolves once the bytes have left, so a handler that awaits it is paced by the reader. */
  write(kind: MsgKind, bytes: Uint8Array): Promise<void>;
  /** Writes all of `source`, and rejects if that breaks off. */
  copy(kind: MsgKind, source: Readable): Promise<void>;
  /** Half-closes a forwarded connection: no more output, while input goes on. */
  endOutput(): Promise<void>;
  /** From now on a lost link only holds its output back. */
  outliveLink(): void;
  onResize?: (columns: number, rows: number) => void;
  onSignal?: (signal: 'SIGTERM' | 'SIGKILL') => void;
}

export interface CallContext {
  /** Throws if it is too late for the command to act. A handler that has waited calls it just before it acts. */
  readonly requireUnexpired: () => void;
}

/** What a device does for each command. A throw is sent as an ERROR; other kinds get NOT_SUPPORTED. */
export interface Device {
  calls: Partial<Record<CmdKind, (body: Uint8Array, context: CallContext) => Message | Promise<Message>>>;
  /** A handler settles when its stream is over, after its last write. */
  streams: Partial<Record<CmdKind, (body: Uint8Array, stream: Stream) => Promise<void>>>;
  /** Commands that get no reply. */
  notices?: Partial<Record<CmdKind, (body: Uint8Array) => void>>;
  /** The connection has ended, and with it all that the gateway asked for on it. */
  disconnected?: () => void;
}

export interface DeviceLog {
  info(message: string, fields?: object): void;
  warn(message: string, fields?: object): void;
}
