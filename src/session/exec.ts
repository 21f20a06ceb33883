import type { Duplex, Writable } from 'node:stream';
import type { CommandStreams, LogQuery } from '../kubelet/backend.ts';

/** A container of a pod. With neither field, it is the device itself. */
export interface ContainerRef {
  podUid?: string;
  container?: string;
}

export interface ExecRequest extends ContainerRef {
  /** The program and its arguments. No shell is involved. */
  command: string[];
  env?: Record<string, string>;
}

/** `run` is the container's restart count. Without a pod, it is the device's own log. */
export interface LogRef extends ContainerRef {
  run?: number;
}

/** A connection to a port on the loopback of the device, or with `podUid` of that pod. */
export interface ForwardedConnection {
  podUid?: string;
  port: number;
  connection: Duplex;
}

/**
 * The byte streams of kubectl. Each method opens one stream, slows the device to its reader's pace, and resolves
 * once all output has been written. It rejects with a DeviceError if the device refuses, with a LinkError if the
 * session ends or stalls, and promptly when `signal` aborts. No stream outlives its session.
 */
export interface ExecFacet {
  /** Why the device can take no further stream now, if so. */
  readonly whyFull: string | undefined;
  /**
   * Resolves to the exit code. It must not be repeated unless it failed with a NotRunError: the command would run
   * twice. A command whose stream breaks off is killed; if that takes another session, `onOrphan` is called.
   */
  run(
    request: ExecRequest,
    streams: CommandStreams,
    signal: AbortSignal,
    onOrphan: (sid: number) => void,
  ): Promise<number>;
  /** Kills a command that an earlier session left behind. May be repeated. */
  killOrphan(sid: number): void;
  /** Joins a container that the device runs alone. May be repeated, and leaving does not stop the container. */
  attach(target: ContainerRef, streams: CommandStreams, signal: AbortSignal): Promise<number>;
  /** May be repeated. It does not end `output`. A device that keeps no log of its own gives a RequestError. */
  logs(source: LogRef, query: LogQuery, output: Writable, signal: AbortSignal): Promise<void>;
  /** Each call makes a new connection on the device. It ends `connection` when the far end has finished. */
  portForward(forwarded: ForwardedConnection, signal: AbortSignal): Promise<void>;
}
