import { conditionOf } from '../../kube/conditions.ts';
import { isSame } from '../../kube/difference.ts';
import { CONFLICT, ignoring, NOT_FOUND } from '../../kube/errors.ts';
import { subjectOf } from '../../kube/events.ts';
import { pathOf } from '../../kube/paths.ts';
import type { FleetJob, FleetJobStatus } from '../../resources/fleet-job.ts';
import { GROUP } from '../../resources/names.ts';
import type { Fleet } from '../../fleet/fleet.ts';

/** Backups keep annotations and often drop status. With this, such a copy does not run a second time. */
export const BEGUN_ANNOTATION = `${GROUP}/begun`;

/** Rejects unless the cluster now holds this status, on top of exactly this version of the job. */
export async function storeStatus(
  { client, fleetJobs, events }: Fleet,
  job: FleetJob,
  status: FleetJobStatus,
): Promise<void> {
  if (isSame(status, job.status)) return;
  fleetJobs.remember(await client.replace(pathOf('fleetjobs', job.metadata, 'status'), { ...job, status }));
  if (status.phase === job.status?.phase) return;
  const { phase = '' } = status;
  const type = phase === 'Failed' || phase === 'Halted' ? 'Warning' : 'Normal';
  const message = conditionOf(status.conditions, 'Progressing')?.message ?? '';
  events.record(subjectOf('FleetJob', job), { type, reason: phase, message });
}

export async function markBegun({ client, fleetJobs }: Fleet, { metadata }: FleetJob): Promise<FleetJob> {
  const patch = { metadata: { uid: metadata.uid, annotations: { [BEGUN_ANNOTATION]: 'true' } } };
  return fleetJobs.remember(await client.patch<FleetJob>(pathOf('fleetjobs', metadata), 'merge', patch));
}

export async function removeJob({ client }: Fleet, { metadata }: FleetJob): Promise<void> {
  // A retry may have come first.
  const preconditions = { resourceVersion: metadata.resourceVersion };
  await ignoring([NOT_FOUND, CONFLICT], client.delete(pathOf('fleetjobs', metadata), { preconditions }));
}
