/** A FleetJob's `spec.rollout`, or the flags of `motelet upgrade`. */
export interface RolloutPolicy {
  /** So many devices must succeed before the others start. */
  canary: number;
  maxConcurrent: number;
  /** After the canaries. Among them, one failure is too many. */
  maxFailures: number;
}

/** Counts of devices. One that was passed over, or has yet to start, is in none of them. */
export interface RolloutProgress {
  succeeded: number;
  failed: number;
  inFlight: number;
  /** Those that began and then went offline. They are not in flight, and may still succeed or fail. */
  vanished?: number;
}

export type HaltReason = 'CanaryFailed' | 'TooManyFailures';

export interface RolloutStep {
  /** Nothing more may start. What is in flight goes on. */
  halt?: HaltReason;
  isCanary: boolean;
  /** How many more devices may start now. Negative when more are in flight than there is room for. */
  slots: number;
}

/**
 * The rule of every rollout: canaries first, then `maxConcurrent` at a time, until too many have failed.
 * It keeps no state. A halt lasts until the policy changes or the caller takes failures out of the count.
 */
export function nextRolloutStep(
  { canary, maxConcurrent, maxFailures }: RolloutPolicy,
  { succeeded, failed, inFlight, vanished = 0 }: RolloutProgress,
): RolloutStep {
  const isCanary = succeeded < canary;
  if (isCanary && failed > 0) return { halt: 'CanaryFailed', isCanary, slots: 0 };
  if (failed > maxFailures) return { halt: 'TooManyFailures', isCanary, slots: 0 };
  // The rollout may be what took a canary offline, so no other takes its place.
  const limit = isCanary ? Math.min(maxConcurrent, canary - succeeded - vanished) : maxConcurrent;
  return { isCanary, slots: limit - inFlight };
}
