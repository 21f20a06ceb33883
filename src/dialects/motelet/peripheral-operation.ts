import { DeviceError, NotRunError, UnknownOutcomeError } from './errors.ts';
import type { Link } from './link.ts';
import { ErrorKind } from '../../protocol/envelope.ts';
import { NOT_RUN } from '../../protocol/operations.ts';

export interface OperationRequest {
  operation: string;
  data?: Uint8Array;
  /** Takes it back, unless it has left. */
  signal: AbortSignal;
}

interface Operation extends OperationRequest {
  peripheral: string;
  /** Applied to the device's own words in an error. */
  redact: (message: string) => string;
}

/** Rejects with a NotRunError, an UnknownOutcomeError, or the DeviceError that says how it failed. */
export async function operate(
  link: Link,
  { peripheral, operation, data, signal, redact }: Operation,
): Promise<Uint8Array[]> {
  try {
    return await link.operate(peripheral, operation, data, signal);
  } catch (error) {
    if (!(error instanceof DeviceError)) throw error;
    const { kind } = error;
    const isNotRun = error.message.startsWith(NOT_RUN);
    const message = redact(error.message.slice(isNotRun ? NOT_RUN.length : 0));
    if (kind === ErrorKind.TIMEOUT) throw new UnknownOutcomeError(message);
    if (isNotRun || kind === ErrorKind.NOT_FOUND || kind === ErrorKind.NOT_SUPPORTED)
      throw new NotRunError(message);
    throw Object.assign(error, { message, stack: undefined });
  }
}
