import type { Stream as NodeStream } from 'node:stream';
import type { LogFile } from '../../../src/logs/log-file.ts';
import type { Stream } from '../../client/device.ts';
import type { Wanted } from '../../system/command.ts';
import type { ProcessId } from '../../system/helper.ts';

/** The standard streams to start a container with, and the helpers that keep them open without the agent. */
export interface Stdio {
  stdin: number | 'ignore';
  stdout: number | NodeStream;
  stderr: number | NodeStream;
  helpers: { logger?: ProcessId; outputHolder?: ProcessId; inputHolder?: ProcessId };
  /** Closes the agent's copies, once the supervisor has its own. */
  close(): void;
}

/** The agent's end of a running container's standard streams. */
export interface Output {
  readonly log: LogFile;
  /** A file in the run's directory has changed. */
  poll(): void;
  /** Passes output to the stream, and its input on, until `signal` aborts or the log is complete. */
  attach(wanted: Wanted, stream: Stream): Promise<void>;
  /** Call when the container's processes are gone. Resolves once the log is complete. */
  drain(): Promise<void>;
  release(): void;
}
