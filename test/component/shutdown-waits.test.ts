import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { now } from '../../devices/agent/pods/timestamp.ts';
import { Shutdowns } from '../../devices/agent/pods/shutdowns.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { suite } from '../support/suite.ts';

const test = suite("the wait before a container's exit counts, without systemd");

test('the engine is asked whether it is stopping others, however briefly the container ran', async ({
  defer,
}) => {
  const directory = scratchDirectory();
  const { PATH } = process.env;
  writeFileSync(join(directory, 'systemctl'), '#!/bin/sh\necho offline\n', { mode: 0o755 });
  process.env.PATH = directory;
  defer(() => (process.env.PATH = PATH));
  for (const exitCode of [0, 1]) {
    let looks = 0;
    const instance = { isEngineStopping: async () => (looks++, false) };
    const exit = { kind: 'exited', exitCode, at: Date.now(), ranMs: 20 } as const;
    assert.is(await new Shutdowns(directory).haveCaused(exit, now(), instance as any), false);
    assert.ok(looks > 0);
  }
});

test.run();
