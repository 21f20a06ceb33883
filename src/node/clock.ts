import { asyncScheduler, type SchedulerLike } from 'rxjs';

/** One instant on both clocks. */
export interface Instant {
  /** Since 1970, for what the cluster shows. An operator may set it. */
  readonly wallMs: number;
  /** For every deadline. */
  readonly monotonicMs: number;
}

/** All that a pipeline knows of time, so that tests can run it in virtual time. */
export interface Clock {
  readonly scheduler: SchedulerLike;
  now(): Instant;
}

export const systemClock: Clock = {
  scheduler: asyncScheduler,
  now: () => ({ wallMs: Date.now(), monotonicMs: performance.now() }),
};
