import type { ChildProcess, StdioOptions } from 'node:child_process';
import { DEFAULT_PATH } from '../../src/protocol/vocabulary.ts';
import { readProcess, signalProcess } from './process-table.ts';
import { findProgram, startProcess, type Launch, type Wrap } from './process.ts';
import { bootId } from './system-info.ts';

/** Names a process beyond doubt, also to a later agent. */
export interface ProcessId {
  pid: number;
  startTime: number;
  bootId: string;
}

export interface Helper {
  id: ProcessId;
  child: ChildProcess;
  exited: Promise<number>;
}

/** Starts a small shell in a session of its own, which does not keep the agent from exiting. */
export async function startHelper(
  args: string[],
  stdio: StdioOptions,
  { env, wrap }: { env?: Launch['env']; wrap?: Wrap } = {},
): Promise<Helper> {
  const shell = { command: ['sh', ...args], env: { PATH: DEFAULT_PATH, ...env }, cwd: '/' };
  const launch = (await wrap?.(shell)) ?? shell;
  const { child, exited } = await startProcess(wrap ? findProgram(launch) : '/bin/sh', launch, stdio);
  child.unref();
  const pid = child.pid as number;
  return { id: { pid, startTime: readProcess(pid)?.startTime ?? 0, bootId: bootId() }, child, exited };
}

export function isRunning(id: ProcessId | undefined): id is ProcessId {
  const entry = id?.bootId === bootId() ? readProcess(id.pid) : undefined;
  return entry !== undefined && entry.startTime === id?.startTime && entry.state !== 'Z';
}

/** With its process group. */
export function killHelper(id: ProcessId | undefined): void {
  if (isRunning(id)) signalProcess(-id.pid, 'SIGKILL');
}
