// Which test files each tier has. A tier includes the ones before it.
import { readdirSync } from 'node:fs';
import { join } from 'node:path';

/** One file for each thing that most users do. None needs root, or a program besides Kubernetes. */
export const MAIN_PATHS = [
  'test/cluster/dev.test.ts',
  'test/cluster/exec.test.ts',
  'test/cluster/jobs.test.ts',
  'test/cluster/nodes.test.ts',
  'test/cluster/offline.test.ts',
  'test/cluster/port-forward.test.ts',
  'test/cluster/process-pods.test.ts',
  'test/fleet/jobs.test.ts',
  'test/identity/joining.test.ts',
];

/** How the paths of its files begin. */
export const TIERS = {
  unit: ['test/unit/'],
  main: ['test/unit/', 'test/component/', ...MAIN_PATHS],
  all: ['test/'],
};

/** It reads the journals of all the others, so it runs when they have ended. */
export const LAST_FILE = 'test/manual/examples.test.ts';

/** Folders of long files start first and those of short ones last, so that no file runs alone for long at the end. */
function rankOf(path: string) {
  if (/^test\/(package|scale)\//.test(path)) return 0;
  return /^test\/(fleet|peripherals|component|unit)\//.test(path) ? 2 : 1;
}

export function filesOf(tier: keyof typeof TIERS) {
  return readdirSync('test', { recursive: true, encoding: 'utf8' })
    .map((path) => join('test', path))
    .filter((path) => path.endsWith('.test.ts') && TIERS[tier].some((start) => path.startsWith(start)))
    .sort()
    .sort((a, b) => rankOf(a) - rankOf(b));
}
