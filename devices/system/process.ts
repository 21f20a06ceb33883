import { spawn, type ChildProcess, type StdioOptions } from 'node:child_process';
import { once } from 'node:events';
import { statSync } from 'node:fs';
import type { Socket } from 'node:net';
import { constants } from 'node:os';
import { resolve } from 'node:path';
import { DEFAULT_PATH, START_ERROR_CODE } from '../../src/protocol/vocabulary.ts';
import { CommandError } from '../client/device.ts';
import { signalTree } from './process-table.ts';
import { trackCommand, type RunningCommand } from './running-commands.ts';

const CHECK_OUTPUT_BYTES = 1024;

/** How to run a command. `env` is its whole environment. */
export interface Launch {
  command: string[];
  env: Record<string, string>;
  cwd: string;
  uid?: number;
  gid?: number;
}

/** Gives what to start in place of a command, so that it runs confined. */
export type Wrap = (launch: Launch) => Promise<Launch>;

export function startError(message: string): CommandError {
  return new CommandError(message, { code: START_ERROR_CODE });
}

function statOf(path: string): { isFile(): boolean; isDirectory(): boolean; mode: number } | undefined {
  try {
    return statSync(path);
  } catch {
    return undefined;
  }
}

/** The file that the command names, by the command's own PATH. Refuses in a container runtime's words. */
export function findProgram({ command: [name = ''], env, cwd }: Launch): string {
  if (!statOf(cwd)?.isDirectory()) throw startError(`chdir to "${cwd}": no such directory`);
  const isPath = name.includes('/');
  const candidates = (isPath ? [''] : (env.PATH ?? DEFAULT_PATH).split(':')).map((directory) =>
    resolve(cwd, directory, name),
  );
  const found = candidates.find((path) => {
    const stat = statOf(path);
    return stat?.isFile() && stat.mode & 0o111;
  });
  if (found) return found;
  const problem = statOf(candidates[0] ?? '') ? 'permission denied' : 'no such file or directory';
  throw startError(`exec: "${name}": ${isPath ? problem : 'executable file not found in $PATH'}`);
}

/** Starts it as the leader of a new session. `exited` gives the code as a shell would. */
export async function startProcess(
  program: string,
  { command, ...options }: Launch,
  stdio: StdioOptions,
): Promise<{ child: ChildProcess; exited: Promise<number> }> {
  try {
    const child = spawn(program, command.slice(1), { ...options, argv0: command[0], stdio, detached: true });
    const exited = new Promise<number>((done) => {
      child.once('exit', (code, signal) => done(code ?? 128 + constants.signals[signal ?? 'SIGKILL']));
    });
    await once(child, 'spawn');
    return { child, exited };
  } catch (error) {
    // Node's own message may quote an environment variable's value.
    throw startError(`exec: "${command[0]}": ${(error as NodeJS.ErrnoException).code}`);
  }
}

/** As `startProcess`, for a command that the next agent is to kill if this one dies before `tracked` has ended. */
export async function startTracked(
  program: string,
  launch: Launch,
  stdio: StdioOptions,
): Promise<{ child: ChildProcess; exited: Promise<number>; tracked: RunningCommand }> {
  const tracked = trackCommand();
  try {
    const started = await startProcess(program, { ...launch, env: { ...launch.env, ...tracked.env } }, stdio);
    tracked.started(started.child.pid);
    return { ...started, tracked };
  } catch (error) {
    tracked.ended();
    throw error;
  }
}

/** Runs a command for a probe, a hook or a health check, until `signal` aborts. Rejects if it cannot start. */
export async function checkCommand(
  launch: Launch,
  signal: AbortSignal,
): Promise<{ exitCode: number; output: string }> {
  const { child, exited, tracked } = await startTracked(findProgram(launch), launch, [
    'ignore',
    'pipe',
    'pipe',
  ]);
  const kill = (): void => signalTree(child.pid as number, 'SIGKILL');
  let output = '';
  for (const source of [child.stdout, child.stderr]) {
    (source as Socket)
      .unref()
      .on('error', () => {})
      .on('data', (chunk) => (output = (output + String(chunk)).slice(0, CHECK_OUTPUT_BYTES)));
  }
  signal.addEventListener('abort', kill);
  if (signal.aborted) kill();
  const exitCode = await exited;
  tracked.ended();
  signal.removeEventListener('abort', kill);
  // Its last output may come after its exit; a child that it left behind is not waited for.
  if (exitCode !== 0) await new Promise(setImmediate);
  return { exitCode, output };
}
