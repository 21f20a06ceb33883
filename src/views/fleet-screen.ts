import { isFinal } from '../controllers/fleet-jobs/job-status.ts';
import { devices } from '../controllers/fleet-jobs/verdict.ts';
import type { FleetSummary } from '../fleet/summary.ts';
import { keyOf } from '../kube/objects.ts';
import type { FleetJob } from '../resources/fleet-job.ts';
import { columns, inOrder, screen, someOf } from './columns.ts';
import { usageTable } from './usage-table.ts';

/** So that it fits one screen at any size. */
const MAX = { problems: 6, names: 5, jobs: 4, text: 110 };

type JobLine = { job: string; phase: string; targeted: number; succeeded: number; failed: number };
type FleetFacts = FleetSummary & { namespace: string | undefined; jobs: JobLine[] };

export function unfinishedJobs(jobs: FleetJob[]): JobLine[] {
  return jobs
    .filter(({ status }) => !isFinal(status?.phase))
    .map((job) => {
      const { phase = 'Pending', targeted = 0, succeeded = 0, failed = 0 } = job.status ?? {};
      return { job: keyOf(job), phase, targeted, succeeded, failed };
    });
}

const shortened = (text: string): string =>
  text.length > MAX.text ? `${text.slice(0, MAX.text - 3)}...` : text;

/** By each device's most pressing problem; the rarest first, since a common one is known already. */
function attentionLines(
  { attention, namespace = 'NAMESPACE' }: FleetFacts,
  short: (key: string) => string,
): string[] {
  if (attention.length === 0) return ['No device needs attention.'];
  const byReason = new Map<string, typeof attention>();
  for (const each of attention) {
    const reason = each.advice[0]?.reason ?? '';
    if (!byReason.get(reason)?.push(each)) byReason.set(reason, [each]);
  }
  const groups = [...byReason].sort(([, a], [, b]) => a.length - b.length);
  const lines = groups.slice(0, MAX.problems).flatMap(([reason, group]) => {
    const names = inOrder(group.map(({ device }) => short(device)));
    const problem = group.find(({ device }) => short(device) === names[0])?.advice[0]?.problem;
    return [
      `  ${reason} (${group.length}): ${someOf(names, MAX.names)}`,
      `    ${shortened(`${names[0]}: ${problem}`)}`,
    ];
  });
  const rest = groups.slice(MAX.problems).map(([reason, group]) => `${reason} (${group.length})`);
  return [
    `${devices(attention.length)} ${attention.length === 1 ? 'needs' : 'need'} attention; "motelet status NAME -n ${namespace}" says what to do:`,
    ...lines,
    ...(rest.length > 0 ? [`  Also: ${rest.join(', ')}`] : []),
  ];
}

export function describeFleet(fleet: FleetFacts): string {
  const { namespace, phases, cordoned, jobs } = fleet;
  const where = namespace ? ` in namespace ${namespace}` : '';
  if (fleet.devices === 0) return `No devices${where}.${namespace ? ' Try -n NAMESPACE, or -A.' : ''}`;
  const short = (key: string): string => (namespace ? key.slice(namespace.length + 1) : key);
  const counts = Object.entries(phases).map(([phase, count]) => `${count} ${phase}`);
  const jobRows = jobs
    .slice(0, MAX.jobs)
    .map(({ job, phase, targeted, succeeded, failed }) => [
      short(job),
      phase,
      `${succeeded} of ${targeted}`,
      String(failed),
    ]);
  return screen([
    [
      `${devices(fleet.devices)}${where}: ${counts.join(', ')}${cordoned > 0 ? `; ${cordoned} cordoned` : ''}`,
    ],
    usageTable(fleet.resources),
    [
      ...(jobs.length > 0 ? columns([['FLEET JOB', 'PHASE', 'SUCCEEDED', 'FAILED'], ...jobRows]) : []),
      ...(jobs.length > MAX.jobs ? [`and ${jobs.length - MAX.jobs} more`] : []),
    ],
    attentionLines(fleet, short),
  ]);
}
