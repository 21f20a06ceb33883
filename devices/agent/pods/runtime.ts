import type { LogSource } from '../../../src/logs/read-log.ts';
import type { wire } from '../../../src/protocol/envelope.ts';
import type { Stream } from '../../client/device.ts';
import type { Wanted } from '../command.ts';

/** One run of one container. */
export interface RunId {
  podUid: string;
  container: string;
  /** The container's restart count. */
  run: number;
}

export type Ending =
  | { kind: 'exited'; exitCode: number; at: number; message?: string }
  /** It was running, and went without a trace, as in a power cut. */
  | { kind: 'lost' }
  /** It was recorded, and certainly never began. */
  | { kind: 'unstarted' };

/** The container cannot be started as things stand. Nothing has run, and it may be tried again. */
export class CannotStart extends Error {}

/** A container that has been started. It runs on when the agent does not. */
export interface Instance {
  /** Never rejects. When it resolves nothing of the container is left, and its log is complete. */
  readonly ended: Promise<Ending>;
  /** Reaches all its processes. Safe at any time. */
  signal(signal: 'SIGTERM' | 'SIGKILL'): void;
  /** Runs a command in it for kubectl, and resolves to the exit code. */
  exec(command: string[], wanted: Wanted, stream: Stream): Promise<number>;
  /** Runs a command in it for a probe or a hook, until `signal` aborts. Rejects if that cannot start. */
  check(command: string[], signal: AbortSignal): Promise<{ exitCode: number; output: string }>;
  /** Joins its standard streams until it ends or `stream` closes. */
  attach(wanted: Wanted, stream: Stream): Promise<void>;
  /** Stops watching it, and leaves it running. */
  release(): void;
}

/** What runs containers. Calls for one container never overlap. */
export interface Runtime {
  /**
   * Calls `record` with a handle that is plain JSON, and starts the container only if that returns.
   * Rejects with CannotStart, or with a CommandError if the command itself is at fault.
   */
  start(id: RunId, spec: wire.ContainerSpec, record: (handle: unknown) => void): Promise<Instance>;
  /** Takes over a container that an earlier agent started, whatever has become of it. */
  adopt(id: RunId, handle: unknown): Instance;
  /** Gives a container's files their latest content. */
  update(podUid: string, spec: wire.ContainerSpec): void;
  /** A run that left nothing reads as empty. */
  log(id: RunId): LogSource;
  /** Kills all that is left of the pod, with or without a handle, and removes what it made. Never rejects. */
  remove(podUid: string): Promise<void>;
}
