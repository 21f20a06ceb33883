/** Nothing that acts has left, so it is safe to try again. */
export class NotSent extends Error {}

/** The device has no way to do it, or the request makes no sense. Trying again is of no use. */
export class Unsupported extends NotSent {}

/** The device has answered that it failed, or has shown that it did. */
export class Refused extends Error {}

/** The request has left, and nothing shows what became of it. */
export class Unconfirmed extends Error {}

/** A description is over one of STOCK_LIMITS, which the message names. */
export class LimitError extends Error {}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
