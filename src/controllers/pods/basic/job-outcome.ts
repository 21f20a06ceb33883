import { exitCodeOf } from '../../../dialects/motelet/exit-code.ts';
import { MsgKind, type Envelope } from '../../../protocol/envelope.ts';
import { INTERRUPTED, KILLED_CODE, START_ERROR_CODE } from '../../../protocol/vocabulary.ts';
import { messageOf } from '../../../telemetry/logger.ts';
import type { Outcome } from './log-copy.ts';
import { TooLargeError } from '../../../session/errors.ts';
import { decodeError } from '../../../dialects/motelet/errors.ts';

/** The reason of a start that may be made again. No status shows it. */
export const NOT_RUN = 'NotRun';

export function notRun(message: string): Outcome {
  return { exitCode: KILLED_CODE, reason: NOT_RUN, message };
}

export function interrupted(why: string): Outcome {
  const message = `${why}, so its outcome is unknown; it was not started again`;
  return { exitCode: KILLED_CODE, reason: INTERRUPTED, message };
}

/** Of a command that never left the gateway. */
export function unsentOutcome(error: unknown): Outcome {
  return error instanceof TooLargeError
    ? { exitCode: START_ERROR_CODE, reason: 'StartError', message: error.message }
    : notRun(messageOf(error));
}

/** What a stream's last envelope says. */
export function outcomeIn({ kind, seq, payload }: Envelope, wasRunning: boolean): Outcome {
  if (kind !== MsgKind.ERROR) return { exitCode: 0, reason: 'Completed' };
  const hadStarted = wasRunning || seq > 0;
  const error = decodeError(payload);
  if (error.kind === 'Expired' && !hadStarted) return notRun(`it did not run: ${error.message}`);
  const exitCode = exitCodeOf(error, hadStarted);
  if (exitCode !== undefined) return { exitCode, reason: 'Error' };
  return { exitCode: START_ERROR_CODE, reason: hadStarted ? 'Error' : 'StartError', message: error.message };
}
