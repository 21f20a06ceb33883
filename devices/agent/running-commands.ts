import { randomBytes } from 'node:crypto';
import { closeSync, openSync, readFileSync, writeSync } from 'node:fs';
import { readProcess } from './process-table.ts';
import { bootId } from './system-info.ts';

/** The variable that a command's processes inherit, with its id. */
export const COMMAND_MARK = 'MOTELET_COMMAND_ID';
/** Taken at the start and then written in place, so that a disk that fills still has room for it. */
const FILE_BYTES = 16 * 1024;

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
/** `length` is how much of it the next write must cover. */
let file: { fd: number; length: number } | undefined;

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

/** Keeps the running commands on record in this file, until the result is called. */
export function recordCommandsIn(path: string): () => void {
  file = { fd: openSync(path, 'w', 0o600), length: FILE_BYTES };
  store();
  return () => {
    if (file) closeSync(file.fd);
    file = undefined;
  };
}

/** None from an earlier boot, or from a file that is damaged. */
export function recordedCommands(path: string): CommandRecord[] {
  try {
    const stored = JSON.parse(readFileSync(path, 'utf8')) as Stored;
    if (stored.version !== 1 || stored.bootId !== bootId()) return [];
    return stored.commands.filter(({ leaders }) => leaders.every(({ pid }) => pid > 1));
  } catch {
    return [];
  }
}

/** Never flushed: a reboot leaves nothing to kill. */
function store(): void {
  if (!file) return;
  const text = JSON.stringify({ version: 1, bootId: bootId(), commands: [...running] } satisfies Stored);
  try {
    writeSync(file.fd, text.padEnd(file.length), 0);
    file.length = text.length;
  } catch {
    // A failing disk must not keep an operator from running the command that mends it.
  }
}
