import { DeviceError, NotRunError, UnknownOutcomeError } from './errors.ts';
import type { Link } from './link.ts';
import { ErrorKind } from '../protocol/envelope.ts';
import { NOT_RUN } from '../protocol/operations.ts';

export interface Operation {
  peripheral: string;
  operation: string;
  data?: Uint8Array;
  /** Takes it back, unless it has left. */
  signal: AbortSignal;
}

/** Rejects with a NotRunError, an UnknownOutcomeError, or the DeviceError that says how it failed. */
export async function operate(
  link: Link,
  { peripheral, operation, data, signal }: Operation,
): Promise<Uint8Array[]> {
  try {
    return await link.operate(peripheral, operation, data, signal);
  } catch (error) {
    if (!(error instanceof DeviceError)) throw error;
    const { kind, message } = error;
    if (kind === ErrorKind.TIMEOUT) throw new UnknownOutcomeError(message);
    if (message.startsWith(NOT_RUN)) throw new NotRunError(message.slice(NOT_RUN.length));
    throw kind === ErrorKind.NOT_FOUND || kind === ErrorKind.NOT_SUPPORTED ? new NotRunError(message) : error;
  }
}
