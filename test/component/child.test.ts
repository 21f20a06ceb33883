import { spawnSync } from 'node:child_process';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { packageFile } from '../../src/package/package-file.ts';
import { startChild } from '../../src/dev/child.ts';
import { freePort } from '../../src/dev/ports.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { suite } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite('child processes and ports');
const STUBBORN = `trap '' TERM; echo $$; exec sleep 600`;

function start(command: string, args: string[], options = {}) {
  return startChild({
    name: 'test',
    command,
    args,
    logFile: join(scratchDirectory(), 'logs', 'log'),
    ...options,
  });
}

/** Counts a zombie as gone, because a container may have no init to reap it. */
function isGone(pid: number) {
  const { stdout } = spawnSync('ps', ['-o', 'stat=', '-p', String(pid)], { encoding: 'utf8' });
  return /^\s*(Z|$)/.test(stdout);
}

test('the pid, arguments, environment, output and exit code are those of the program', async () => {
  const script = 'echo $$ "$1" $ADDED ${HOME-removed}; echo complaint >&2; exit 7';
  const child = start('sh', ['-c', script, 'sh', 'a  "$b"'], { env: { ADDED: 'added', HOME: undefined } });
  assert.equal(await child.exited, { code: 7, signal: null });
  assert.is(child.logTail(), `${child.pid} a  "$b" added removed\ncomplaint`);
  assert.equal(await child.stop(), { code: 7, signal: null });
});

test('the tail is the end of this run, not of an earlier one', async () => {
  const logFile = join(scratchDirectory(), 'log');
  const first = start('seq', ['5000'], { logFile });
  await first.exited;
  assert.match(first.logTail(), /^4986\n[^]*\n5000$/);
  const second = start('no-such-program', [], { logFile });
  assert.is((await second.exited).code, 127);
  assert.match(second.logTail(), /^[^\n]*no-such-program[^\n]*not found$/);
});

test('stopping asks first, then insists', async () => {
  assert.is((await start('sleep', ['600']).stop()).signal, 'SIGTERM');
  const stubborn = start('sh', ['-c', STUBBORN]);
  await until('the trap to be set', () => stubborn.logTail());
  assert.is((await stubborn.stop(10)).signal, 'SIGKILL');
});

test('what a program leaves behind ends with it', async () => {
  const child = start('sh', ['-c', 'sleep 600 & echo $!']);
  await child.exited;
  assert.match(child.logTail(), /^\d+$/);
  await until('the leftover to end', () => isGone(Number(child.logTail())));
});

test('a child dies when its parent is killed, even if it ignores SIGTERM', async ({ defer }) => {
  const options = {
    name: 'inner',
    command: 'sh',
    args: ['-c', STUBBORN],
    logFile: join(scratchDirectory(), 'log'),
  };
  const script = `
    import { startChild } from '${packageFile('src/dev/child.ts')}';
    const child = startChild(${JSON.stringify(options)});
    setInterval(() => console.log(child.logTail()), 20);`;
  const parent = start(process.execPath, ['--import', 'tsx', '--input-type=module', '-e', script]);
  defer(() => parent.stop());
  const pid = await until('the child to run', () => Number(/^\d+$/m.exec(parent.logTail())?.[0]));
  assert.not(isGone(pid));
  process.kill(parent.pid, 'SIGKILL');
  await until('the child to die', () => isGone(pid));
});

test('a free port can be listened on, and is claimed against other callers', async ({ defer }) => {
  const ports = await Promise.all(Array.from({ length: 50 }, freePort));
  assert.is(new Set(ports).size, 50);
  const server = createServer().listen(ports[0], '127.0.0.1');
  defer(() => server.close());
  await once(server, 'listening');
  const rival = createSocket('udp4').bind(ports[1], '127.0.0.1');
  defer(() => rival.close());
  assert.is((await once(rival, 'error'))[0].code, 'EADDRINUSE');
});

test.run();
