import type { Usage } from '../fleet/summary.ts';
import { columns } from './columns.ts';

const BYTE_UNITS = ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB'];

export function bytes(count: number): string {
  const power = Math.min(Math.floor(Math.log2(Math.max(count, 1)) / 10), BYTE_UNITS.length - 1);
  return `${Number((count / 1024 ** power).toFixed(1))} ${BYTE_UNITS[power]}`;
}

export function usageTable(usage: Usage): string[] {
  const rows = Object.entries(usage).map(([name, { requested, allocatable, free }]) => {
    const shown = name === 'memory' || name === 'ephemeral-storage' ? bytes : String;
    const share = allocatable > 0 ? ` (${Math.round((100 * requested) / allocatable)}%)` : '';
    return [name, shown(requested) + share, shown(allocatable), shown(free)];
  });
  return rows.length > 0 ? columns([['RESOURCE', 'REQUESTED', 'ALLOCATABLE', 'FREE NOW'], ...rows]) : [];
}
