import type { Cause } from '../formats/cause.ts';

export const FLOOD_LIMITS = {
  /** Messages that the gateway has not asked for, or cannot read. Each 4 KiB counts as one more. */
  unaskedRate: { burst: 2000, perSecond: 200 },
  /** A device that has passed that stays out for this long. */
  pauseMs: 10_000,
};

/** A dialect closes a session with this very object to have the device kept out. */
export const FLOODING: Cause = {
  reason: 'MessageRate',
  message: `it sent more than the limit of ${FLOOD_LIMITS.unaskedRate.perSecond} unasked messages a second`,
};
