import type { Container, ContainerState, Pod } from '../../../kube/objects.ts';
import { logEnding, outputEnding, type LogSource } from '../../../logs/read-log.ts';
import { printableLines } from '../../../protocol/text.ts';
import { START_ERROR_CODE } from '../../../protocol/vocabulary.ts';
import { isFleetPod } from '../run/fleet-pods.ts';

/** A message of about 4 KiB may be the end of more. */
const WHOLE_BYTES = 4000;

/** As much of the log as belongs in the container's status. */
export function messageFromLog(pod: Pod, spec: Container, exitCode: number, log: LogSource): string {
  const wantsLog = exitCode !== 0 && spec.terminationMessagePolicy === 'FallbackToLogsOnError';
  const ending = isFleetPod(pod) ? outputEnding : wantsLog && logEnding;
  return ending ? printableLines(ending(log), Infinity) : '';
}

/** The output of a fleet job's container, if its status has all of it. That saves a write for each device. */
export function outputInStatus(
  pod: Pod,
  { reason, exitCode, message = '' }: NonNullable<ContainerState['terminated']>,
): string {
  const isOwnExit = (reason === 'Completed' || reason === 'Error') && exitCode !== START_ERROR_CODE;
  return isFleetPod(pod) && isOwnExit && Buffer.byteLength(message) < WHOLE_BYTES ? message : '';
}
