import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pauseProgram } from '../../devices/agent/container-runtime/pause-image.ts';
import { MissingProgramError } from '../../src/dev/binaries.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite('the pause program');

test.before(() => {
  if (process.platform !== 'linux') throw new MissingProgramError('it is a program for Linux');
});

test('the pause program sleeps, and ignores its children', async ({ defer }) => {
  const path = join(scratchDirectory(), 'pause');
  writeFileSync(path, pauseProgram(process.arch), { mode: 0o755 });
  const child = spawn(path);
  defer(() => child.kill() && once(child, 'exit'));
  const status = () => readFileSync(`/proc/${child.pid}/status`, 'utf8');
  await until('it to sleep with SIGCHLD ignored', () => /State:\tS[^]*SigIgn:\t0*10000\n/.test(status()));
});

test.run();
