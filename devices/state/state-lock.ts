import { chmodSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { DeviceLog } from '../client/device.ts';
import { killLeftCommands } from '../system/left-commands.ts';
import { isRunning, type ProcessId } from '../system/helper.ts';
import { readProcess } from '../system/process-table.ts';
import { commandsFileOf, recordCommandsIn, recordedCommands } from '../system/running-commands.ts';
import { bootId } from '../system/system-info.ts';

/** A disk in this state is reported, and the agent runs on as far as it can. */
const AILING = ['ENOSPC', 'EDQUOT', 'EROFS', 'EIO'];
const OURS = [
  'agent.lock',
  'shutdowns',
  'jobs.jsonl',
  'pods',
  'mounts',
  'users.json',
  'images.json',
  'identity.json',
  'peripherals.json',
  'standby.json',
  'share.json',
  'guests',
  'bundles',
  'work',
];

/** The agent that last claimed the state directory, unless it has given it up. */
export function lockHolder(directory: string): ProcessId | undefined {
  try {
    return JSON.parse(readFileSync(join(directory, 'agent.lock'), 'utf8')) as ProcessId;
  } catch {
    return undefined;
  }
}

/**
 * Makes the directory private, and refuses one that another agent uses: both would run its pods. Kills the commands
 * that were running when its last holder died. The result gives it up.
 */
export function claimStateDirectory(directory: string, log: DeviceLog): () => void {
  const file = join(directory, 'agent.lock');
  const holder = lockHolder(directory);
  if (isRunning(holder))
    throw new Error(
      `another agent (pid ${holder.pid}) uses ${directory}; stop it, or choose another --state-dir`,
    );
  const commandsFile = commandsFileOf(directory);
  const processes = killLeftCommands(recordedCommands(commandsFile));
  if (processes > 0) log.info('killed what the last agent left of its commands', { processes });
  try {
    mkdirSync(directory, { recursive: true, mode: 0o700 });
    // One that is shared with other things is left as it is; what we put in it is private anyway.
    if (readdirSync(directory).every((name) => OURS.includes(name))) chmodSync(directory, 0o700);
    const own = { pid: process.pid, startTime: readProcess(process.pid)?.startTime, bootId: bootId() };
    writeFileSync(file, JSON.stringify(own), { mode: 0o600 });
  } catch (cause) {
    const { code = '' } = cause as NodeJS.ErrnoException;
    if (!AILING.includes(code))
      throw new Error(`cannot write to ${directory} (${code}); choose another --state-dir`, { cause });
    log.warn('the state directory cannot be written', { error: code });
  }
  const stopRecording = recordCommandsIn(commandsFile);
  return () => {
    stopRecording();
    try {
      rmSync(file);
    } catch {
      // A lock whose holder has ended holds nothing.
    }
  };
}
