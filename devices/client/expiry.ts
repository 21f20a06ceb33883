import os from 'node:os';
import { ErrorKind, type Envelope } from '../../src/protocol/envelope.ts';
import { CommandError } from './device.ts';

/** Unlike `performance.now()` it goes on while the machine is suspended, and unlike the date it is never set. */
export function uptimeMs(): number {
  return Math.round(os.uptime() * 1000);
}

/** Throws if the gateway may by now have reported the command as failed. */
export function requireUnexpired({ timeMs = Infinity }: Pick<Envelope, 'timeMs'>, nowMs: number): void {
  if (nowMs > timeMs)
    throw new CommandError('the command expired before the device could begin it', {
      kind: ErrorKind.EXPIRED,
    });
}
