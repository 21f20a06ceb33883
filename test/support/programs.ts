import { spawnSync } from 'node:child_process';
import { MissingProgramError } from '../../src/dev/binaries.ts';

function isInstalled(program: string) {
  return spawnSync('sh', ['-c', 'command -v "$0"', program]).status === 0;
}

/** From a `before` hook, this skips the suite's tests by name. */
export function requirePrograms(...programs: string[]) {
  const missing = programs.filter((program) => !isInstalled(program));
  if (missing.length > 0)
    throw new MissingProgramError(`install ${missing.join(', ')}; .ci/run names the packages`);
}
