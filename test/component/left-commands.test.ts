import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as assert from 'uvu/assert';
import { killLeftCommands } from '../../devices/system/left-commands.ts';
import { readProcess, signalProcess } from '../../devices/system/process-table.ts';
import {
  COMMAND_MARK,
  recordCommandsIn,
  recordedCommands,
  trackCommand,
} from '../../devices/system/running-commands.ts';
import { isAlive } from '../support/processes.ts';
import { scratchDirectory } from '../support/scratch.ts';
import { suite, type Context } from '../support/suite.ts';
import { until } from '../support/until.ts';

const test = suite('the commands of an agent that has died');

/** A session whose leader has a child, and exits when `endLeader` is called. */
async function session({ defer }: Context, id: string, prefix = '') {
  const shell = spawn('sh', ['-c', `${prefix} sh -c 'echo $$; exec sleep 600' & read _`], {
    detached: true,
    env: { PATH: process.env.PATH, [COMMAND_MARK]: id },
  });
  const child = Number(String(await once(shell.stdout, 'data')));
  const { startTime } = readProcess(child)!;
  defer(() => {
    shell.kill();
    if (readProcess(child)?.startTime === startTime) signalProcess(child, 'SIGKILL');
  });
  const leader = { pid: shell.pid!, startTime: readProcess(shell.pid!)!.startTime };
  return { leader, child, endLeader: () => once(shell.stdin.end() && shell, 'exit') };
}

const ends = (pid: number) => until('it to end', () => !isAlive(pid));

test('a command is killed with its children, whatever has become of its environment or its leader', async (context) => {
  const bare = await session(context, 'other');
  const headless = await session(context, 'b');
  const unnoted = await session(context, 'c');
  await headless.endLeader();
  const killed = killLeftCommands([
    { id: 'a', leaders: [bare.leader] },
    { id: 'b', leaders: [headless.leader] },
    { id: 'c', leaders: [] },
  ]);
  assert.is(killed, 5);
  for (const { child } of [bare, headless, unnoted]) await ends(child);
});

test("a stranger that has the command's pid, or is in a session of that number, is left alone", async (context) => {
  const stranger = await session(context, 'other');
  const commands = [{ id: 'a', leaders: [{ ...stranger.leader, startTime: stranger.leader.startTime - 1 }] }];
  assert.is(killLeftCommands(commands), 0);
  await stranger.endLeader();
  assert.is(killLeftCommands(commands), 0);
  assert.ok(isAlive(stranger.child));
});

test("a daemon stays, unless it is a job's", async (context) => {
  const { leader, child, endLeader } = await session(context, 'daemon', 'setsid');
  await endLeader();
  assert.is(killLeftCommands([{ id: 'daemon', leaders: [leader] }]), 0);
  assert.is(killLeftCommands([{ id: 'daemon', leaders: [leader], withDaemons: true }]), 1);
  await ends(child);
});

test('only commands that were running, in this boot and by our own word, are on record', ({ defer }) => {
  const path = join(scratchDirectory(), 'commands.json');
  defer(recordCommandsIn(path));
  const [first, ...others] = Array.from({ length: 3 }, trackCommand);
  defer(() => first!.ended());
  for (const other of others) other.ended();
  assert.equal(recordedCommands(path), [{ id: first!.env[COMMAND_MARK], leaders: [] }]);
  const stored = JSON.parse(readFileSync(path, 'utf8'));
  chmodSync(path, 0o666);
  assert.equal(recordedCommands(path), []);
  chmodSync(path, 0o600);
  const changes = [{ bootId: 'earlier' }, { version: 2 }, { commands: [{}] }, { commands: null }];
  for (const change of changes) {
    writeFileSync(path, JSON.stringify({ ...stored, ...change }));
    assert.equal(recordedCommands(path), []);
  }
  first!.ended();
  assert.not(existsSync(path));
});

test.run();
