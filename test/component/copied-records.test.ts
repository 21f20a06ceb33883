import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { PodStore } from '../../devices/state/pod-store.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { suite } from '../support/suite.ts';

const test = suite("whether a pod's record is a copy");
// File times move in ticks of the kernel's clock.
const TICK = 'sleep 0.02';

function saved() {
  const cwd = scratchDirectory();
  const store = new PodStore<{ version: 1 }>(join(cwd, 'state'));
  const save = () => store.save('a', { version: 1 });
  save();
  return {
    save,
    isCopy: () => store.isCopy('a'),
    shell: (line: string) => execFileSync('sh', ['-ec', `${TICK}; ${line}`], { cwd }),
  };
}

test('it is one when it comes back from cp or tar, over the later state or in its place', () => {
  for (const restore of [
    'cp -a copy/. state',
    'rm -r state; cp -a copy state',
    'tar xf copy.tar',
    'rm -r state; mv copy state',
  ]) {
    const { save, isCopy, shell } = saved();
    shell(`cp -a state copy; tar cf copy.tar state; ${TICK}`);
    save();
    assert.is(isCopy(), false);
    shell(restore);
    assert.is(isCopy(), true, restore);
  }
});

test('it is none where the kernel has no statx, so that birth times follow every change', ({ defer }) => {
  const { statSync, fstatSync } = fs;
  const asOnOldKernel =
    (stat: (...args: any[]) => any) =>
    (...args: unknown[]) => {
      const stats = stat(...args);
      return Object.assign(stats, { birthtimeMs: stats.ctimeMs, birthtimeNs: stats.ctimeNs });
    };
  const use = (functions: object) => (Object.assign(fs, functions), syncBuiltinESMExports());
  defer(() => use({ statSync, fstatSync }));
  use({ statSync: asOnOldKernel(statSync), fstatSync: asOnOldKernel(fstatSync) });
  const { isCopy, shell } = saved();
  shell('chmod 600 state/pods/a/pod.json');
  assert.is(isCopy(), false);
});

test.run();
