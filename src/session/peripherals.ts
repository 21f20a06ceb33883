import type { Observable } from 'rxjs';
import type { Peripheral } from '../resources/peripheral.ts';

/** What a device needs of a Peripheral, with its Secrets read and its intervals within their limits. */
export interface PeripheralSpec extends Pick<
  Peripheral['spec'],
  'type' | 'connector' | 'operations' | 'properties' | 'metrics'
> {
  name: string;
  sampleMs: number;
  reportMs: number;
  timeoutMs: number;
}

export interface PeripheralReport {
  name: string;
  state: 'Unknown' | 'Created' | 'Connected' | 'Errored' | 'Removed';
  message: string;
  /** Those left out keep their last value. One with a `problem` has no value. */
  values: { name: string; value: string; problem?: string }[];
  /** The properties of which the device says that it has no value now. */
  unknown?: string[];
  /** Why a part of it was left out. */
  problem?: string;
  /** That of the spec which the device has. A device that gives 0 is not relied on to retry after a failure. */
  revision: number;
}

/** Something attached to the device, for which a Peripheral is to be created. */
export interface Discovered {
  id: string;
  /** Empty for one that no pod can claim. */
  class: string;
  method: string;
  target: string;
  /** Of its connector. */
  params?: Record<string, string>;
  /** What it is, for people. */
  description?: string;
  /** For one that describes itself. Its Peripheral follows these and its operations. */
  properties?: { name: string; unit?: string }[];
  operations?: string[];
}

export interface PeripheralNews {
  reports: PeripheralReport[];
  /** All that it has found, or none if that is no news. */
  discovered: Discovered[];
  /** That it has found none is news. */
  hasFoundNone?: boolean;
}

export interface OperationRequest {
  operation: string;
  data?: Uint8Array;
  /** Takes it back, unless it has left. */
  signal: AbortSignal;
}

export interface Operation extends OperationRequest {
  peripheral: string;
  /** Applied to the device's own words in an error. */
  redact: (message: string) => string;
}

/**
 * `list` and `ensure` give the answer to a callback, so that it keeps its place among `news$`. An answer that comes
 * after the promise has rejected is still given.
 */
export interface PeripheralsFacet {
  /** What the device sends unasked. */
  readonly news$: Observable<PeripheralNews>;
  /** It may report some that no Peripheral names yet, so it is listed even if it should have none. */
  readonly discovers: boolean;
  /** Names a spec: never 0, and the same on every replica. Asks the device nothing. */
  revisionOf(spec: PeripheralSpec): number;
  /** Comes before any `ensure`. A DeviceError of the kind NotSupported means that it takes none. May be repeated. */
  list(onList: (news: PeripheralNews) => void): Promise<void>;
  /** Creates or replaces one. A repeat connects it anew, and writes its desired values again. */
  ensure(spec: PeripheralSpec, onReport: (report: PeripheralReport) => void): Promise<void>;
  /** May be repeated. */
  delete(name: string): Promise<void>;
  /**
   * Runs an operation at most once, and resolves to its results. Rejects with a NotRunError, an UnknownOutcomeError,
   * or the DeviceError that says how it failed. Only after the first is it safe to repeat.
   */
  operate(operation: Operation): Promise<Uint8Array[]>;
  /** Asks for fresh values, which come through `news$`. May be repeated. */
  sample(): void;
}
