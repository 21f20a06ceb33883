import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { PAUSE_SCRIPT } from '../../src/dialects/motelet/arhat/pause.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite("pausing a basic device's job");

test('a paused job goes on by itself if no gateway comes', async ({ defer }) => {
  const mark = `${process.pid}0000`;
  const job = spawn('sleep', ['600'], { env: { PATH: process.env.PATH, MOTELET_STREAM: mark } });
  defer(() => job.kill('SIGKILL'));
  const isStopped = () => /^State:\tT/m.test(readFileSync(`/proc/${job.pid}/status`, 'utf8'));
  const pause = spawn('sh', ['-c', PAUSE_SCRIPT, 'motelet-pause', mark, '2']);
  const ended = once(pause, 'exit');
  await until('the job to stop', isStopped);
  await ended;
  await until('the job to go on', () => !isStopped());
});

test.run();
