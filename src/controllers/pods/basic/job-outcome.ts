import { INTERRUPTED, KILLED_CODE, START_ERROR_CODE } from '../../../protocol/vocabulary.ts';
import { messageOf } from '../../../telemetry/logger.ts';
import type { Outcome } from './log-copy.ts';
import { TooLargeError } from '../../../session/errors.ts';
import type { JobMessage } from '../../../session/jobs.ts';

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

/** What a job's last message says. */
export function outcomeIn(last: JobMessage, wasRunning: boolean): Outcome {
  const hadStarted = wasRunning || last.seq > 0;
  const end = last.end(hadStarted);
  switch (end.kind) {
    case 'exited':
      return { exitCode: end.exitCode, reason: end.exitCode === 0 ? 'Completed' : 'Error' };
    case 'expired':
      return notRun(`it did not run: ${end.message}`);
    case 'unknown':
      return interrupted(end.message);
    case 'failed':
      return {
        exitCode: START_ERROR_CODE,
        reason: hadStarted ? 'Error' : 'StartError',
        message: end.message,
      };
  }
}
