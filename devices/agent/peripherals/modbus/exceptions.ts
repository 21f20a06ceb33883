// An exception is an answer, over a sound link. Modbus application protocol, 7.
import { BadRequest, NoAnswer, Refused } from '../driver-kit/driver.ts';

export const ILLEGAL_FUNCTION = 1;
/** With these, a gateway says that it cannot reach the unit. */
const UNREACHABLE = [10, 11];
/** With these, the unit may have done some of it, or be at it still. */
const UNFINISHED = [4, 5];
/** These are about the moment, and not about the request. */
const BUSY = [5, 6];

export function exceptionIn(error: unknown): number | undefined {
  return (error as { modbusCode?: number }).modbusCode;
}

/** Whether the unit itself has answered with an exception. */
export function isFromUnit(error: unknown): boolean {
  const exception = exceptionIn(error);
  return exception !== undefined && !UNREACHABLE.includes(exception);
}

export function isBusy(error: unknown): boolean {
  return BUSY.includes(exceptionIn(error) ?? 0);
}

/** In the terms of the driver interface. `what` names the table and the address. */
export function failureOf(what: string, cause: unknown): Error {
  // Not all that modbus-serial throws is an Error.
  return new (kindOf(cause))(`${what}: ${(cause as Error).message}`, { cause });
}

function kindOf(cause: unknown): new (message: string, options: ErrorOptions) => Error {
  const exception = exceptionIn(cause);
  if (exception === undefined)
    return [NoAnswer, Refused, BadRequest].find((Failure) => cause instanceof Failure) ?? Error;
  if (UNREACHABLE.includes(exception)) return NoAnswer;
  return UNFINISHED.includes(exception) ? BadRequest : Refused;
}
