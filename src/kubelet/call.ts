import type { Logger } from '../telemetry/logger.ts';
import type { Limits } from './limits.ts';

/** One request, from its first line until everything that it started has ended. */
export interface Call {
  readonly limits: Limits;
  readonly log: Logger;
  /** Aborted when the caller has gone, stalled or broken the protocol, and at shutdown. */
  readonly signal: AbortSignal;
  /** The first reason counts, and is what a caller that still listens is told. */
  abort(reason: Error): void;
  /** Counts and logs what the caller did wrong. */
  fault(kind: string, detail: string): void;
}
