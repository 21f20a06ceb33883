import { ErrorKind } from '../../../src/protocol/envelope.ts';
import { NOT_RUN } from '../../../src/protocol/operations.ts';
import { MAX_MESSAGE_LENGTH } from '../../../src/protocol/readings.ts';
import { abridged } from '../../../src/protocol/text.ts';
import { CommandError } from '../../client/device.ts';
import { BadRequest, Refused, type BeforeSend, type Connection, type Params } from './driver-kit/driver.ts';
import type { PeripheralWorker } from './peripheral-worker.ts';

export interface Operation {
  params: Params;
  data: string;
  /** Throws once it is too late to begin. */
  requireUnexpired: () => void;
}

async function operate(
  connection: Connection,
  { params: { value, ...params }, data }: Operation,
  beforeSend: BeforeSend,
): Promise<string[]> {
  const given = data || value;
  if (connection.operate)
    return connection.operate({ ...params, ...(value !== undefined && { value }) }, data, beforeSend);
  if (given === undefined) return [await connection.read(params, beforeSend)];
  await connection.write(params, given, beforeSend);
  return [];
}

/**
 * Runs an operation in its turn. A failure is one of three: it did not run, and never will; the peripheral itself
 * said that it failed; or, as a TIMEOUT, the request was sent and nobody knows what came of it.
 */
export async function runOperation(worker: PeripheralWorker, operation: Operation): Promise<string[]> {
  let wasSent = false;
  let isOver = false;
  let expiry: unknown;
  function beforeSend(): void {
    try {
      operation.requireUnexpired();
    } catch (error) {
      expiry = error;
    }
    // As a BadRequest, it leaves the connection open.
    if (expiry || isOver) throw new BadRequest('it is too late');
    wasSent = true;
  }
  try {
    return await worker.use((connection) => operate(connection, operation, beforeSend));
  } catch (error) {
    const message = abridged((error as Error).message, MAX_MESSAGE_LENGTH - NOT_RUN.length);
    if (!wasSent) throw expiry ?? new CommandError(NOT_RUN + message);
    throw new CommandError(message, {
      kind: error instanceof Refused ? ErrorKind.COMMON : ErrorKind.TIMEOUT,
    });
  } finally {
    isOver = true;
    worker.sampleNow();
  }
}
