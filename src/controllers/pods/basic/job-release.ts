import { setTimeout as sleep } from 'node:timers/promises';
import type { Link } from '../../../dialects/motelet/link.ts';
import type { JobProcess } from './job-process.ts';
import type { Cause } from '../../../formats/cause.ts';

/** The gateway is stopping, so these do not wait for a slow link. */
const ANSWER_MS = 2000;
/** For a device to pass on what a job wrote just before its pause. */
const LAST_OUTPUT_MS = 200;

const briefly = <T>(work: Promise<T>): Promise<T | undefined> =>
  Promise.race([work, sleep(ANSWER_MS, undefined, { ref: false })]);

/** Whether a job's result is lost if it ends without a link, with no way to pause the job first. */
export function mayLoseResults(link: Link): boolean {
  return link.speaksJson && !link.can('kill');
}

/** Call before closing the link as planned. Resolves when nothing more of these jobs should be on its way. */
export async function releaseJobs(link: Link, jobs: JobProcess[], cause: Cause): Promise<void> {
  for (const job of jobs) job.noteHandover();
  // Such a device sends again what was not acknowledged.
  if (jobs.length === 0 || link.can('credit')) return;
  const paused = link.can('kill') ? undefined : await briefly(Promise.all(jobs.map((job) => job.pause())));
  if (paused?.every(Boolean)) return sleep(LAST_OUTPUT_MS);
  if (link.isBrokered) return;
  link.reject(cause);
  // All that it sent before it heard of that comes before this answer, or before it hangs up.
  await briefly(link.refresh().catch(() => {}));
}
