import { NotSent, Unconfirmed } from '../errors.ts';

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

/** Once a command may have left, nothing may say that it has not. */
export function afterSending(error: unknown): never {
  throw error instanceof NotSent ? new Unconfirmed(error.message) : error;
}
