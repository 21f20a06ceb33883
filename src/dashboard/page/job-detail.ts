import type { Results } from '../../cli/jobs/results.ts';
import { waitingReasons } from '../../cli/jobs/waiting-reasons.ts';
import { element, type Content } from './dom.ts';
import { jobBadge } from './listings.ts';
import { counted, type Tone } from './parts.ts';
import { link } from './place.ts';

/** Where every device prints something else, there are as many groups as devices. */
const MOST = { groups: 50, names: 24 };

interface Group {
  tone: Tone;
  what: string;
  devices: string[];
  remark?: string;
  /** Null where it cannot be had. */
  output?: string | null;
}

function groupsOf({ phase, failed, succeeded, running, waiting, waitingFor, skipped }: Results): Group[] {
  const hasFailed = phase === 'Failed';

  const ended = (tone: Tone, what: string, alike: Results['failed']): Group[] =>
    alike.map(({ devices, output, reason, message }) => {
      const remark = !reason || reason === 'Error' ? message : `${reason}: ${message}`;
      return { tone, what, devices, output, remark };
    });
  const groups: Group[] = [
    { tone: 'busy', what: hasFailed ? 'Being stopped on' : 'Running or on its way to', devices: running },
    {
      tone: 'idle',
      what: hasFailed ? 'Never ran on' : 'Waiting for',
      devices: waiting,
      remark: waitingReasons(waitingFor),
    },
    { tone: 'idle', what: 'Skipped', devices: skipped, remark: 'deleted, or no longer matching' },
    ...ended('bad', 'Failed on', failed),
    ...ended('good', 'Succeeded on', succeeded),
  ];
  return groups.filter(({ devices }) => devices.length > 0);
}

function groupSection(namespace: string, { tone, what, devices, remark, output }: Group): HTMLElement {
  const names = devices.slice(0, MOST.names).map((name) => link({ open: `${namespace}/${name}` }, name));
  const rest = devices.length - names.length;
  return element(
    `section.group.${tone}`,
    element('h3', `${what} ${counted(devices.length)} ${devices.length === 1 ? 'device' : 'devices'}`),
    remark && element('p', remark),
    element('div.labels', ...names, rest > 0 && element('span.muted', `and ${counted(rest)} more`)),
    output === null
      ? element('p.muted', 'No output: the pods are gone, or you may not list them.')
      : output && element('pre', output),
  );
}

export function jobDetail(results: Results): Content[] {
  const [namespace = '', name] = results.job.split('/');
  const groups = groupsOf(results);
  const rest = groups.length - MOST.groups;
  return [
    element('h2', results.job),
    element('p', jobBadge(results.phase), ' · ', element('span.muted', results.message)),
    ...groups.slice(0, MOST.groups).map((group) => groupSection(namespace, group)),
    rest > 0 &&
      element(
        'p.muted',
        `"motelet job follow ${name} -n ${namespace}" prints the other ${counted(rest)} results too.`,
      ),
  ];
}
