import { groupsOf, type Group } from '../../views/result-groups.ts';
import type { Results } from '../../views/job-results.ts';
import { element, type Content } from './dom.ts';
import { jobBadge } from './listings.ts';
import { counted, type Tone } from './parts.ts';
import { link } from './place.ts';

/** Where every device prints something else, there are as many groups as devices. */
const MAX = { groups: 50, names: 24 };

const TONES: Record<Group['state'], Tone> = {
  running: 'busy',
  waiting: 'idle',
  skipped: 'idle',
  failed: 'bad',
  succeeded: 'good',
};

function groupSection(namespace: string, { state, what, devices, remark, output }: Group): HTMLElement {
  const names = devices.slice(0, MAX.names).map((name) => link({ open: `${namespace}/${name}` }, name));
  const rest = devices.length - names.length;
  return element(
    `section.group.${TONES[state]}`,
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
  const groups = groupsOf(results, ['running', 'waiting', 'skipped', 'failed', 'succeeded']);
  const rest = groups.length - MAX.groups;
  return [
    element('h2', results.job),
    element('p', jobBadge(results.phase), ' · ', element('span.muted', results.message)),
    ...groups.slice(0, MAX.groups).map((group) => groupSection(namespace, group)),
    rest > 0 &&
      element(
        'p.muted',
        `"motelet job follow ${name} -n ${namespace}" prints the other ${counted(rest)} results too.`,
      ),
  ];
}
