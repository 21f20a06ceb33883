import type { Duplex, Readable, Writable } from 'node:stream';

/** A refusal that the caller should read. Any other error is reported as an internal one. */
export class RequestError extends Error {
  readonly kind: 'invalid' | 'not-found' | 'forbidden' | 'unavailable' | 'too-many';

  constructor(kind: RequestError['kind'], message: string, options?: ErrorOptions) {
    super(message, options);
    this.kind = kind;
  }
}

export interface LogQuery {
  follow: boolean;
  previous: boolean;
  timestamps: boolean;
  /** Milliseconds since the epoch, by the gateway's clock. */
  since?: number;
  tailLines?: number;
  limitBytes?: number;
}

export interface TerminalSize {
  columns: number;
  rows: number;
}

/** The streams that the caller asked for. The server, not the backend, ends `stdout` and `stderr`. */
export interface CommandStreams {
  stdin?: Readable;
  stdout?: Writable;
  stderr?: Writable;
  tty: boolean;
  /** Registers the one listener for terminal sizes. It is called at once if a size is already known. */
  onResize(listener: (size: TerminalSize) => void): void;
}

/**
 * Work that has passed its checks and has not begun. It resolves once all output has been written,
 * respects back-pressure, and settles promptly when `signal` says that the caller has gone.
 */
export type Transfer<Streams, Result = void> = (streams: Streams, signal: AbortSignal) => Promise<Result>;

/**
 * One pod on one of our nodes. Each method only checks, and throws a RequestError while a plain HTTP
 * error can still be sent; the Transfer that it returns does the work.
 */
export interface PodHandle {
  readonly nodeName: string;
  /** `<namespace>/<name>` of the EdgeDevice. */
  readonly device: string;
  logs(container: string, query: LogQuery): Transfer<Writable>;
  /** The transfer's result is the exit code. */
  exec(container: string, command: string[]): Transfer<CommandStreams, number>;
  attach(container: string): Transfer<CommandStreams, number>;
  /** The transfer runs once per connection, and ends the writable side when the far end has finished. */
  portForward(): Transfer<{ port: number; connection: Duplex }>;
}

export interface Usage {
  /** When it was sampled: milliseconds since the epoch, by the gateway's clock. */
  time: number;
  startTime: number;
  cpuSeconds: number;
  /** The rate between the last two samples, once there are two. */
  cpuCores?: number;
  memoryBytes: number;
}

export interface PodUsage {
  namespace: string;
  name: string;
  uid: string;
  containers: (Usage & { name: string })[];
}

export interface NodeUsage {
  node: Usage & { memoryAvailableBytes: number; diskCapacityBytes: number; diskAvailableBytes: number };
  pods: PodUsage[];
}

export interface NodeHandle {
  /** The Pod objects bound to the node. */
  pods(): object[];
  /** The latest sample, from memory; undefined until the device has sent one. */
  usage(): NodeUsage | undefined;
  /** Asks the device for its own metrics, and returns them in the Prometheus text format. */
  deviceMetrics(signal: AbortSignal): Promise<string>;
}

/** Carries the secret by which another replica is known. */
export const REPLICA_HEADER = 'x-motelet-replica';
/** Followed by a verb, this is where another replica posts. */
export const REPLICA_PATH = '/replica/';

/** What the kubelet server serves. All lookups answer from memory. */
export interface KubeletBackend {
  pod(namespace: string, name: string): PodHandle | undefined;
  node(name: string): NodeHandle | undefined;
  isReplica?(secret: string): boolean;
  /** For another replica. The kubelet server only carries the bodies. */
  answerReplica?(verb: string, body: Buffer): Promise<Buffer>;
}

/** The API server, as the kubelet server needs it. A refusal rejects with an error that has `status`. */
export interface ClusterApi {
  get<T>(path: string): Promise<T>;
  create<T>(path: string, body: object): Promise<T>;
  replace<T>(path: string, body: object): Promise<T>;
}
