import { setTimeout as sleep } from 'node:timers/promises';
import type { JobProcess } from './job-process.ts';
import type { Cause } from '../../../formats/cause.ts';
import type { Container, Pod } from '../../../kube/objects.ts';
import { GROUP } from '../../../resources/names.ts';
import type { JobsFacet } from '../../../session/jobs.ts';

const PAUSE_ANNOTATION = `${GROUP}/pause-for-handover`;
/** The gateway is stopping, so these do not wait for a slow link. */
const ANSWER_MS = 2000;
/** For a device to pass on what a job wrote just before its pause. */
const LAST_OUTPUT_MS = 200;

const briefly = <T>(work: Promise<T>): Promise<T | undefined> =>
  Promise.race([work, sleep(ANSWER_MS, undefined, { ref: false })]);

/** A shell on a terminal would take that back from a command that stops. */
export function mayPause({ metadata }: Pod, { tty }: Container): boolean {
  return !tty && metadata.annotations?.[PAUSE_ANNOTATION] !== 'false';
}

/** Call before closing the session as planned. Resolves when nothing more of these jobs should be on its way. */
export async function releaseJobs(jobs: JobsFacet, processes: JobProcess[], cause: Cause): Promise<void> {
  for (const process of processes) process.noteHandover();
  if (processes.length === 0 || jobs.resendsOutput) return;
  const paused = jobs.pause && (await briefly(Promise.all(processes.map((process) => process.pause()))));
  if (paused?.every(Boolean)) return sleep(LAST_OUTPUT_MS);
  await briefly(jobs.flush(cause));
}
