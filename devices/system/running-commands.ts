import { randomBytes } from 'node:crypto';
import {
  closeSync,
  constants,
  fstatSync,
  openSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { resolve } from 'node:path';
import { shortHash } from '../../src/protocol/pod-hashes.ts';
import { readProcess } from './process-table.ts';
import { bootId } from './system-info.ts';

/** The variable that a command's processes inherit, with its id. */
export const COMMAND_MARK = 'MOTELET_COMMAND_ID';

/** A process that leads a session. */
export interface Leader {
  pid: number;
  startTime: number;
}

export interface CommandRecord {
  id: string;
  /** Empty until it is known to have started. */
  leaders: Leader[];
  withDaemons?: boolean;
}

export interface RunningCommand {
  /** Belongs in its environment. */
  env: Record<string, string>;
  /** Names a process of the command that leads a session. */
  started(pid: number | undefined): void;
  /** Has the processes that leave its sessions killed too. */
  includeDaemons(): void;
  /** What it has left in the background by now may stay. Safe to repeat. */
  ended(): void;
}

interface Stored {
  version: number;
  bootId: string;
  commands: CommandRecord[];
}

// The commands are this process's children, so there is one list for all of it.
const running = new Set<CommandRecord>();
let file: string | undefined;

/** Call before starting a command that must not outlive the agent: an exec, a probe, a hook or a helper. */
export function trackCommand(): RunningCommand {
  const command: CommandRecord = { id: randomBytes(8).toString('hex'), leaders: [] };
  running.add(command);
  store();
  return {
    env: { [COMMAND_MARK]: command.id },
    started(pid) {
      const leader = pid ? readProcess(pid) : undefined;
      if (!leader) return;
      command.leaders.push({ pid: leader.pid, startTime: leader.startTime });
      store();
    },
    includeDaemons() {
      command.withDaemons = true;
      store();
    },
    ended() {
      if (running.delete(command)) store();
    },
  };
}

/** It is in memory: a reboot leaves nothing to kill, and a probe must not wear the device's flash. */
export function commandsFileOf(stateDirectory: string): string {
  return `/dev/shm/motelet-${shortHash(Buffer.from(resolve(stateDirectory)))}-commands.json`;
}

/** Keeps the running commands on record in this file, until the result is called. */
export function recordCommandsIn(path: string): () => void {
  file = path;
  store();
  return () => (file = undefined);
}

/** None from an earlier boot, or from a file that is damaged or another user's. */
export function recordedCommands(path: string): CommandRecord[] {
  try {
    const stored = JSON.parse(readOwnFile(path)) as Stored;
    if (stored.version !== 1 || stored.bootId !== bootId()) return [];
    return stored.commands.filter(({ leaders }) => leaders.every(({ pid }) => pid > 1));
  } catch {
    return [];
  }
}

/** Anyone may create files in that directory. */
function readOwnFile(path: string): string {
  const fd = openSync(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
  try {
    const { uid, mode } = fstatSync(fd);
    if (uid !== process.geteuid?.() || mode & 0o077) throw new Error('not our file');
    return readFileSync(fd, 'utf8');
  } finally {
    closeSync(fd);
  }
}

function store(): void {
  if (!file) return;
  try {
    if (running.size === 0) return rmSync(file, { force: true });
    const stored: Stored = { version: 1, bootId: bootId(), commands: [...running] };
    rmSync(`${file}.new`, { force: true });
    writeFileSync(`${file}.new`, JSON.stringify(stored), { flag: 'wx', mode: 0o600 });
    renameSync(`${file}.new`, file);
  } catch {
    // That must not keep an operator from running the command that fixes the device.
  }
}
