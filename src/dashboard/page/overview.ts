import { bytes } from '../../views/usage-table.ts';
import type { Usage } from '../../fleet/summary.ts';
import { PHASES } from '../../resources/device-phase.ts';
import type { DeviceRow } from '../messages.ts';
import { element, withAttributes, type Content } from './dom.ts';
import { badge, bar, counted, toneOf } from './parts.ts';
import { link, type Place } from './place.ts';

/** The devices by phase. Each tile narrows the list to its phase. */
export function phaseTiles(rows: DeviceRow[], place: Place): Content[] {
  const counts = new Map<string, number>(PHASES.map((phase) => [phase, 0]));
  for (const { phase } of rows) counts.set(phase, (counts.get(phase) ?? 0) + 1);
  const present = [...counts].filter(([phase, count]) => count > 0 || phase === place.phase);
  const tile = (phase: string, count: number): HTMLElement =>
    withAttributes(
      link(
        { ...place, phase },
        element('strong', counted(count)),
        ' ',
        phase ? badge(phase) : element('span', 'All'),
      ),
      {
        class: 'card tile',
        'aria-current': phase === place.phase,
      },
    );
  return [
    element('div.tiles', tile('', rows.length), ...present.map(([phase, count]) => tile(phase, count))),
    bar(present.map(([phase, count]) => [toneOf(phase), count])),
  ];
}

export function usageMeters(usage: Usage): Content[] {
  const offered = Object.entries(usage).filter(([, { allocatable }]) => allocatable > 0);
  const meters = offered.map(([name, { requested, allocatable }]) => {
    const shown = name === 'memory' || name === 'ephemeral-storage' ? bytes : counted;
    return element(
      'div.meter',
      element('div', name.replace('peripheral.motelet.dev/', '')),
      element('div.muted', `${shown(requested)} of ${shown(allocatable)}`),
      bar([
        ['busy', requested],
        ['free', allocatable - requested],
      ]),
    );
  });
  return meters.length > 0 ? [element('div.meters', ...meters)] : [];
}
