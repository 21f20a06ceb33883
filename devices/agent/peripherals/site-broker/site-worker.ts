import type { wire } from '../../../../src/protocol/envelope.ts';
import type { Reading } from '../../../../src/protocol/readings.ts';
import type { Access } from '../driver-kit/driver.ts';
import type { Operation } from '../operation.ts';
import type { WorkerContext } from '../peripheral-worker.ts';
import type { MemoFileOptions } from './memo-file.ts';

export type Spec = wire.PeripheralEnsureCmd;

export interface SiteContext extends Omit<WorkerContext, 'open'>, MemoFileOptions {
  access: Access;
  /** The drivers that the owner allows. Undefined allows all. */
  drivers: string[] | undefined;
}

/** Looks after the Peripheral of a broker or of a thing, with or without a link. It acts on events, and samples nothing. */
export interface SiteWorker {
  readonly spec: Spec;
  readonly isConnected: boolean;
  readonly deviceFile?: undefined;
  readonly readings: Reading[];
  /** For a reply, after which only changes are sent. If `isBrief`, its values follow in a report of their own. */
  wholeStatus(isBrief?: boolean): wire.PeripheralStatusMsg.$Properties;
  update(spec: Spec): void;
  /** Reports what is waiting for its interval. */
  sampleNow(): void;
  /** Runs it at most once. Rejects with a CommandError, as `runOperation` does. */
  operate(name: string, operation: Operation): Promise<string[]>;
  /** With `isDeleted` it is gone for good, and so is what it has stored. */
  close(isDeleted?: boolean): void;
}
