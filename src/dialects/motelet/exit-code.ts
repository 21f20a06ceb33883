import { START_ERROR_CODE } from '../../protocol/vocabulary.ts';
import { DeviceError } from '../../session/errors.ts';

/** arhat names the signal only in words. These are Linux's signals 1 to 15. */
const GO_SIGNAL_NAMES = [
  'hangup',
  'interrupt',
  'quit',
  'illegal instruction',
  'trace/breakpoint trap',
  'aborted',
  'bus error',
  'floating point exception',
  'killed',
  'user defined signal 1',
  'segmentation fault',
  'user defined signal 2',
  'broken pipe',
  'alarm clock',
  'terminated',
];
const SIGKILL = 9;

/**
 * The exit code in a stream's closing error, as a shell would give it; undefined if it holds none.
 * `started` says whether the device had reported that the process began.
 */
export function exitCodeOf({ kind, code, message }: DeviceError, started: boolean): number | undefined {
  if (kind !== 'Failed' || code === 0 || (code === START_ERROR_CODE && !started)) return undefined;
  if (code > 0) return Math.min(code, 2 ** 31 - 1);
  const signal = GO_SIGNAL_NAMES.findIndex((name) => message.startsWith(`signal: ${name}`)) + 1;
  return 128 + (signal || SIGKILL);
}
