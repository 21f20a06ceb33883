import { JobRecord, type RunState } from '../controllers/fleet-jobs/job-record.ts';
import { devices as counted } from '../controllers/fleet-jobs/verdict.ts';
import { podNameFor } from '../fleet/once-pod.ts';
import { outputOf } from '../fleet/outcome.ts';
import { conditionOf } from '../kube/conditions.ts';
import type { Pod } from '../kube/objects.ts';
import { printable, printableLines } from '../protocol/text.ts';
import type { FleetJob } from '../resources/fleet-job.ts';
import { inOrder, someOf } from './columns.ts';
import { groupsOf, type Group } from './result-groups.ts';

const NAMES_SHOWN = 12;
/** Of 4 KiB, since control codes were taken out after the cut. */
const NEARLY_FULL_BYTES = 3900;

/** Devices on which it ended alike. `output` is null where their pods are gone. */
interface ResultGroup {
  devices: string[];
  output: string | null;
  reason?: string;
  message?: string;
}

export interface Results {
  job: string;
  phase: string;
  message: string;
  succeeded: ResultGroup[];
  failed: ResultGroup[];
  running: string[];
  waiting: string[];
  waitingFor: Record<string, number>;
  skipped: string[];
}

/** The record says how each device ended, and the pods what it printed. All text is made printable. */
export function resultsOf(job: FleetJob, pods: Pod[]): Results {
  const { record, phase = 'Pending', conditions, waitingFor = {} } = job.status ?? {};
  const runs = [...(record ? JobRecord.from(record).runs : [])];
  const byName = new Map(pods.map((pod) => [pod.metadata.name, pod]));
  const inState = (wanted: RunState): typeof runs => runs.filter(([, { state }]) => state === wanted);
  const names = (state: RunState): string[] =>
    inOrder(inState(state).map(([device]) => printable(device, 63)));
  const grouped = (state: RunState): ResultGroup[] => {
    const groups = new Map<string, ResultGroup>();
    for (const [device, { attempt, failure }] of inState(state)) {
      const pod = byName.get(podNameFor({ kind: 'FleetJob', owner: job, device, attempt }).name);
      const alike = { ...failure, output: pod ? printableLines(outputOf(pod), Infinity) : null };
      const group = groups.get(JSON.stringify(alike)) ?? { devices: [], ...alike };
      groups.set(JSON.stringify(alike), group);
      group.devices.push(printable(device, 63));
    }
    const sorted = [...groups.values()].sort((a, b) => b.devices.length - a.devices.length);
    return sorted.map((group) => ({ ...group, devices: inOrder(group.devices) }));
  };
  return {
    job: `${job.metadata.namespace}/${job.metadata.name}`,
    phase: printable(phase, 32),
    message: printable(conditionOf(conditions, 'Progressing')?.message ?? 'no gateway has taken it up', 1024),
    succeeded: grouped('succeeded'),
    failed: grouped('failed'),
    running: names('running'),
    waiting: names('waiting'),
    waitingFor,
    skipped: names('skipped'),
  };
}

export function exitCodeOf({ phase, failed }: Results): number {
  if (phase === 'Succeeded') return 0;
  return failed.length > 0 || phase === 'Failed' || phase === 'Halted' ? 1 : 2;
}

/** Output is indented, so that no device can pass a line off as a heading. */
function section({ state, what, devices, remark, output }: Group): string {
  const title = state === 'failed' ? what.replace('Failed', 'FAILED') : what;
  const heading = `== ${title} ${counted(devices.length)}${remark ? ` (${remark})` : ''}: ${someOf(devices, NAMES_SHOWN)}`;
  if (!output)
    return output === null && state === 'succeeded' ? `${heading}\n(the output went with the pods)` : heading;
  const cut = Buffer.byteLength(output) > NEARLY_FULL_BYTES ? ['(only the end of the output is kept)'] : [];
  const lines = output.replace(/\n$/, '').split('\n');
  return [heading, ...cut, ...lines.map((line) => `  ${line}`)].join('\n');
}

export function describeResults(results: Results): string {
  const groups = groupsOf(results, ['succeeded', 'failed', 'running', 'waiting', 'skipped']);
  return [...groups.map(section), `${results.phase}: ${results.message}`].join('\n\n');
}
