import { deadlineOf, PODS_WAITING, WAITING_FOR_DEVICES } from '../controllers/fleet-jobs/verdict.ts';
import type { KubeClient } from '../kube/client.ts';
import { isObserved } from '../controllers/fleet-jobs/job-status.ts';
import { conditionOf } from '../kube/conditions.ts';
import { listAll } from '../kube/list-watch.ts';
import { keyOf, type Pod } from '../kube/objects.ts';
import { pathOf } from '../kube/paths.ts';
import { Informer } from '../kube/informer.ts';
import { printable } from '../protocol/text.ts';
import type { FleetJob } from '../resources/fleet-job.ts';
import { FLEET_JOB_LABEL } from '../resources/names.ts';
import { createLogger } from '../telemetry/logger.ts';
import { progressDisplay } from '../command-line/progress.ts';
import { describeResults, exitCodeOf, resultsOf } from '../views/job-results.ts';
import type { ClusterFlags } from '../command-line/cluster-flags.ts';
import { print } from '../command-line/output.ts';

const INTERRUPTED_CODE = 130;
const UNANSWERED_MS = 10_000;

export interface FollowFlags extends ClusterFlags {
  wait?: boolean;
  timeout?: number;
  output?: 'json';
}

export function jobArguments({ metadata: { name, namespace } }: FleetJob): string {
  return `${name} -n ${namespace}`;
}

/** Whether there is nothing to see for now. */
function isStill(job: FleetJob, waitsForAll: boolean): boolean {
  const { status = {} } = job;
  if (!isObserved(job)) return false;
  if (status.phase !== 'Running') return status.phase !== 'Suspended' || !(waitsForAll || status.running);
  const { reason, message = '' } = conditionOf(status.conditions, 'Progressing') ?? {};
  const isOutOfQuota = reason === 'PodsRefused' && !status.running && message.includes('exceeded quota');
  return !waitsForAll && (reason === WAITING_FOR_DEVICES || reason === PODS_WAITING || isOutOfQuota);
}

function progressLine({ status = {} }: FleetJob): string {
  const { succeeded = 0, failed = 0, running = 0, waiting = 0 } = status;
  const { reason = '', message = '' } = conditionOf(status.conditions, 'Progressing') ?? {};
  const remark = status.phase === 'Running' && reason !== 'Rolling' ? ` (${printable(message, 300)})` : '';
  return `${succeeded} succeeded, ${failed} failed, ${running} running, ${waiting} waiting${remark}`;
}

/** Resolves to the job as it last was. Rejects if it is deleted before it has come to rest. */
async function watchJob(
  client: KubeClient,
  job: FleetJob,
  flags: FollowFlags,
  signal: AbortSignal,
): Promise<FleetJob> {
  const { namespace, name, uid } = job.metadata;
  const selection = {
    path: pathOf('fleetjobs', { namespace }),
    query: { fieldSelector: `metadata.name=${name}` },
  };
  // Before the watch, which would retry a refusal for ever.
  await listAll(client, selection);
  const watched = new Informer<FleetJob>(client, createLogger('warn'), selection);
  const display = progressDisplay();
  const stopping = new AbortController();
  const stop = (): void => stopping.abort();
  let latest = job;
  let isGone = false;
  const look = (): void => {
    if (stopping.signal.aborted) return;
    const current = watched.get(keyOf(job));
    isGone = current?.metadata.uid !== uid;
    if (current && !isGone) latest = current;
    if (latest.status) display.show(progressLine(latest));
    if (isGone || isStill(latest, flags.wait ?? false)) stop();
  };
  watched.onChange(look);
  void watched.synced.then(look);
  const timers = [
    setTimeout(
      () => latest.status ?? display.show('No gateway has taken it up yet; see motelet doctor'),
      UNANSWERED_MS,
    ),
    flags.timeout === undefined ? undefined : setTimeout(stop, flags.timeout),
  ];
  await watched.run(AbortSignal.any([signal, stopping.signal]));
  timers.forEach(clearTimeout);
  display.end();
  if (isGone) throw new Error(`FleetJob ${keyOf(job)} was deleted before it had finished`);
  return latest;
}

/** Shows progress until the job comes to rest, then prints its results and sets the exit code. */
export async function follow(
  client: KubeClient,
  first: FleetJob,
  flags: FollowFlags,
  signal: AbortSignal,
): Promise<void> {
  const job = await watchJob(client, first, flags, signal);
  const named = jobArguments(job);
  const ways = `  motelet job follow ${named} --wait\n  motelet job cancel ${named}`;
  if (signal.aborted) {
    process.exitCode = INTERRUPTED_CODE;
    return console.error(`\nThe job goes on without this command. To follow it, or to stop it:\n\n${ways}`);
  }
  const { namespace, name } = job.metadata;
  const { items } = await listAll<Pod>(client, {
    path: pathOf('pods', { namespace }),
    query: { labelSelector: `${FLEET_JOB_LABEL}=${name}` },
  });
  const results = resultsOf(job, items);
  process.exitCode = exitCodeOf(results);
  print(flags, results, describeResults(results));
  if (results.failed.length > 0 && Date.now() < deadlineOf(job))
    console.error(`\nTo run it again where it failed: motelet job retry ${named}`);
  if (results.phase !== 'Succeeded' && results.phase !== 'Failed')
    console.error(`\nThe job has not ended. To follow it, or to stop it:\n\n${ways}`);
}
