import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { Shutdowns } from '../../devices/agent/pods/shutdowns.ts';
import { bootId } from '../../devices/system/system-info.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite('the witness of a shutdown');

test('it notes a signal that comes at the very moment that a job may start', async () => {
  const state = scratchDirectory();
  const shutdowns = new Shutdowns(state);
  const [, pid] = await Promise.all([
    shutdowns.watch(),
    shutdowns.watch().then(() => Number(readFileSync(join(state, 'shutdowns/witness'), 'utf8'))),
  ]);
  assert.ok(pid > 1);
  process.kill(pid, 'SIGTERM');
  await until('its note', () => existsSync(join(state, `shutdowns/${bootId()}.swept`)));
});

test.run();
