import type { Readable } from 'node:stream';
import type { CommandStreams } from '../../../kubelet/backend.ts';
import type { wire } from '../../../protocol/envelope.ts';
import type { JobRequest, JobSignal, JobsFacet, Liveness } from '../../../session/jobs.ts';
import type { MetricsFacet } from '../../../session/metrics.ts';
import type { PeripheralsFacet } from '../../../session/peripherals.ts';

/** Finds a stream's process again on a device that cannot. */
export interface ProcessFinder extends Required<Pick<JobsFacet, 'pause'>> {
  mark(sid: number, exec: wire.ExecOrAttachCmd.$Properties): wire.ExecOrAttachCmd.$Properties;
  /** Never rejects. */
  signal(sid: number, signal: JobSignal): Promise<Liveness>;
}

/** Gets one stream's input through to a device that gives no credit. */
export interface InputRepeater {
  /** Resolves when the next chunk may follow. `send` may be called again until then, or until `stop`. */
  chunk(send: (when?: 'acknowledged') => Promise<void> | undefined): Promise<void>;
  /** Calls `send` for as long as that resolves to true, or until `stop`. */
  end(send: () => Promise<boolean>): Promise<void>;
  stop(): void;
}

/** Puts off the end of a forwarded connection's input. */
export interface HalfClose {
  /** From then on, the stream's closing error is no failure. */
  readonly hasClosed: boolean;
  whenQuiet(endInput: () => void): void;
  noteOutput(): void;
  stop(): void;
}

/** Where a device needs other treatment than the protocol asks for. What is undefined, it does not need. */
export interface Quirks {
  readonly processes: ProcessFinder | undefined;
  /** A terminal's last size is sent again after this. */
  readonly resizeRepeatMs: number | undefined;
  /** What to tell a user if the device has no log of its own. */
  readonly noOwnLog: string;
  inputOf(streams: CommandStreams): Readable | undefined;
  hasTerminal(job: JobRequest): boolean;
  inputRepeater(): InputRepeater;
  halfClose(): HalfClose | undefined;
  guardPeripherals(facet: PeripheralsFacet): PeripheralsFacet;
  guardMetrics(facet: MetricsFacet): MetricsFacet;
}
