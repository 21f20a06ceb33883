import type { RunState } from '../controllers/fleet-jobs/job-record.ts';
import { printable } from '../protocol/text.ts';
import { QUEUED } from '../resources/names.ts';
import type { Results } from './job-results.ts';

/** Devices of which one thing is to be said. */
export interface Group {
  state: RunState;
  what: string;
  devices: string[];
  remark?: string;
  /** Null where it cannot be had. */
  output?: string | null;
}

function waitingReasons(waitingFor: Record<string, number>): string {
  return Object.entries(waitingFor)
    .map(([reason, count]) => `${count} ${reason === QUEUED ? 'in the queue' : printable(reason, 64)}`)
    .join(', ');
}

/** Those that have devices, in the order of `states`. The terminal and the dashboard both show these. */
export function groupsOf(results: Results, states: RunState[]): Group[] {
  const hasFailed = results.phase === 'Failed';
  const ended = (state: 'succeeded' | 'failed', what: string): Group[] =>
    results[state].map(({ devices, output, reason, message }) => {
      const remark = !reason || reason === 'Error' ? message : `${reason}: ${message}`;
      return { state, what, devices, output, remark };
    });
  const groups: Group[] = [
    ...ended('succeeded', 'Succeeded on'),
    ...ended('failed', 'Failed on'),
    {
      state: 'running',
      what: hasFailed ? 'Being stopped on' : 'Running or on its way to',
      devices: results.running,
    },
    {
      state: 'waiting',
      what: hasFailed ? 'Never ran on' : 'Waiting for',
      devices: results.waiting,
      remark: waitingReasons(results.waitingFor),
    },
    { state: 'skipped', what: 'Skipped', devices: results.skipped, remark: 'deleted, or no longer matching' },
  ];
  return states.flatMap((state) =>
    groups.filter((group) => group.state === state && group.devices.length > 0),
  );
}
