import { START_ERROR_CODE } from '../../../protocol/vocabulary.ts';
import type { DeviceError } from '../../../session/errors.ts';
import { signalNamedIn } from '../arhat/signal-names.ts';

/**
 * The exit code in a stream's closing error, as a shell would give it; undefined if it holds none.
 * `started` says whether the device had reported that the process began.
 */
export function exitCodeOf({ kind, code, message }: DeviceError, started: boolean): number | undefined {
  if (kind !== 'Failed' || code === 0 || (code === START_ERROR_CODE && !started)) return undefined;
  if (code > 0) return Math.min(code, 2 ** 31 - 1);
  return 128 + signalNamedIn(message);
}
