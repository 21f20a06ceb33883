// A machine for an agent to run on, which can be rebooted: a mount namespace with a boot id of its own.
import { randomUUID } from 'node:crypto';
import { spawnSync } from 'node:child_process';
import { readlinkSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { readProcessTable, signalProcess } from '../../devices/system/process-table.ts';
import { MissingProgramError } from '../../src/dev/binaries.ts';
import { startChild } from '../../src/dev/child.ts';
import { requirePrograms } from './programs.ts';
import { scratchDirectory } from './scratch.ts';
import type { Context } from './suite.ts';
import { until } from './until.ts';

export type Machine = Awaited<ReturnType<typeof startMachine>>;

/** Which file the process sees as the boot id. A process pod's mounts are a copy of its machine's, and have the same. */
function machineOf(pid: number) {
  try {
    const { dev, ino } = statSync(`/proc/${pid}/root/proc/sys/kernel/random/boot_id`);
    return `${dev}:${ino}`;
  } catch {
    return undefined;
  }
}

/** The processes on the holder's machine, and their children, which may be containers. */
export function processesBeside(holder: number) {
  const own = machineOf(holder);
  if (!own || own.startsWith(`${statSync('/proc').dev}:`))
    throw new Error('It has no boot id of its own to tell it by.');
  const table = readProcessTable().filter(({ pid, state }) => pid !== holder && state !== 'Z');
  const inside = new Set(table.filter(({ pid }) => machineOf(pid) === own).map(({ pid }) => pid));
  return table.filter(({ pid, parent }) => inside.has(pid) || inside.has(parent)).map(({ pid }) => pid);
}

export async function startMachine({ defer }: Context) {
  requirePrograms('unshare', 'nsenter');
  if (spawnSync('unshare', ['--mount', 'true']).status !== 0)
    throw new MissingProgramError('it takes root to give a machine a boot id of its own');
  const directory = scratchDirectory();
  const [bootIdFile, stateFile] = ['boot-id', 'system-state'].map((name) => join(directory, name)) as [
    string,
    string,
  ];
  /** What `systemctl is-system-running` answers. With "offline", systemd does not run the machine. */
  const setSystemState = (state: string) => writeFileSync(stateFile, `${state}\n`);
  setSystemState('offline');
  writeFileSync(bootIdFile, randomUUID());
  writeFileSync(join(directory, 'systemctl'), `#!/bin/sh\ncat ${stateFile}\n`, { mode: 0o755 });
  const script = `mount --bind ${bootIdFile} /proc/sys/kernel/random/boot_id && exec sleep infinity`;
  const holder = startChild({
    name: 'machine',
    command: 'unshare',
    args: ['--mount', 'sh', '-c', script],
    logFile: join(directory, 'log'),
  });
  await until('its namespace', () => readlinkSync(`/proc/${holder.pid}/exe`).endsWith('/sleep'));

  const processes = () => processesBeside(holder.pid);
  /** As init systems do, it freezes them all meanwhile. The youngest go first, which is the worst order for those that take notes. */
  function signalAll(signal: NodeJS.Signals) {
    const all = processes().reverse();
    for (const each of ['SIGSTOP', signal, 'SIGCONT'] as const)
      for (const pid of all) signalProcess(pid, each);
  }
  const killAll = () => until('all of it to end', () => (signalAll('SIGKILL'), processes().length === 0));
  defer(async () => {
    await killAll();
    await holder.stop();
  });
  return {
    /** A command behind these words runs on the machine. */
    enter: ['nsenter', `--target=${holder.pid}`, '--mount', 'env', `PATH=${directory}:${process.env.PATH}`],
    processes,
    signalAll,
    setSystemState,
    /** Kills all that is left. What is started next is in a new boot. */
    async reset() {
      await killAll();
      writeFileSync(bootIdFile, randomUUID());
    },
  };
}
