import type { Socket } from 'node:net';
import type { LogSource } from '../../../src/logs/read-log.ts';
import type { wire } from '../../../src/protocol/envelope.ts';
import type { Stream } from '../../client/device.ts';
import type { Wanted } from '../../system/command.ts';

/** One run of one container. */
export interface RunId {
  podUid: string;
  container: string;
  /** The container's restart count. */
  run: number;
}

export interface Exit {
  kind: 'exited';
  exitCode: number;
  at: number;
  reason?: string;
  message?: string;
  /** Whether its supervisor had a SIGTERM, which the agent never sends. Undefined if the runtime cannot say. */
  wasSignalled?: boolean;
  /** By its engine's account. */
  ranMs?: number;
}

export type Ending =
  | Exit
  /** It was running, and went without a trace, as in a power cut. */
  | { kind: 'lost' }
  /** It was recorded, and certainly never began. */
  | { kind: 'unstarted' };

interface Wait {
  /** The container's waiting reason. */
  reason?: string;
  /** The reason of a Warning Event to go with it. */
  event?: string;
  retryMs?: number;
}

/** The container cannot be started as things stand. Nothing has run, and it may be tried again. */
export class CannotStart extends Error {
  readonly wait: Wait;

  constructor(message: string, wait: Wait = {}) {
    super(message);
    this.wait = { reason: 'CreateContainerConfigError', ...wait };
  }
}

/** A container that has been started. It runs on when the agent does not. */
export interface Instance {
  /** Never rejects. When it resolves nothing of the container is left running, and its log is complete. */
  readonly ended: Promise<Ending>;
  /** Where probes find it, if not on the device's loopback. */
  readonly address?: string;
  /** Its ports count as answering, and are never dialled. */
  readonly isSimulated?: boolean;
  readonly imageId?: string;
  /** Safe at any time. */
  signal(signal: 'SIGTERM' | 'SIGKILL'): void;
  /** Runs a command in it for kubectl, and resolves to the exit code. */
  exec(command: string[], wanted: Wanted, stream: Stream): Promise<number>;
  /** Runs a command in it for a probe or a hook, until `signal` aborts. Rejects if that cannot start. */
  check(command: string[], signal: AbortSignal): Promise<{ exitCode: number; output: string }>;
  /** Joins its standard streams until it ends or `stream` closes. */
  attach(wanted: Wanted, stream: Stream): Promise<void>;
  /** Whether its engine is away, or is stopping containers for someone else. Never rejects. */
  isEngineStopping?(): Promise<boolean>;
  /** Stops watching it, and leaves it running. */
  release(): void;
}

export interface Start {
  id: RunId;
  container: wire.ContainerSpec;
  /** The image that its last run had. */
  lastImageId: string | undefined;
  /** Aborted when it is no longer wanted, to end a long pull. */
  signal: AbortSignal;
  /** Takes a handle that is plain JSON. The container may be started only once this has returned. */
  record: (handle: unknown) => void;
  note: (type: 'Normal' | 'Warning', reason: string, message: string) => void;
}

/** What runs containers. Calls for one container never overlap. */
export interface Runtime {
  /** Comes first for each pod that has not finished, with the addresses that an earlier agent gave it. */
  addPod(spec: wire.PodSpec, addresses: string[] | undefined): void;
  /** Brings a running pod's files and Services up to date. If it throws, the earlier spec stands. */
  update(spec: wire.PodSpec): void;
  /** Rejects with CannotStart, or with a CommandError if the command itself is at fault. */
  start(start: Start): Promise<Instance>;
  /** Takes over a container that an earlier agent started, whatever has become of it. */
  adopt(id: RunId, handle: unknown): Instance;
  /** Undefined for a pod that has no network of its own, or none yet. */
  addressesOf(podUid: string): string[] | undefined;
  dialLoopback(podUid: string, port: number, signal: AbortSignal): Promise<Socket>;
  /** A run that left nothing reads as empty. */
  log(id: RunId): LogSource;
  /** The pod has finished, and that is on record. Only its logs are still wanted. */
  retire(podUid: string): void;
  /** Kills all that is left of the pod, added or not, and removes what it made. Never rejects. */
  remove(podUid: string): Promise<void>;
}

/** Tells a container the device files of its peripherals. */
export function deviceVariables(files: string[]): Record<string, string> {
  return files.length > 0 ? { MOTELET_PERIPHERAL_FILES: files.join() } : {};
}
