import { NotSent, Unconfirmed } from '../errors.ts';

/** Once a command may have left, nothing may say that it has not. */
export function afterSending(error: unknown): never {
  throw error instanceof NotSent ? new Unconfirmed(error.message) : error;
}
