import { spawn } from 'node:child_process';
import type { Readable } from 'node:stream';
import { signalTree } from '../../devices/system/process-table.ts';
import { onTerminal, readReports, resizerFor } from '../../devices/system/terminal.ts';
import type { Context } from './suite.ts';
import { until } from './until.ts';

/** Runs a program on a terminal of 100 columns and 30 rows, as a person would. */
export async function inTerminal({ defer }: Context, command: string[], env: Record<string, string> = {}) {
  const launch = onTerminal(
    { command, env: { PATH: process.env.PATH!, ...env }, cwd: '/' },
    { cols: 100, rows: 30 },
  );
  const child = spawn(launch.command[0]!, launch.command.slice(1), {
    env: launch.env,
    stdio: ['pipe', 'pipe', 'ignore', 'pipe'],
  });
  defer(() => child.exitCode ?? child.signalCode ?? signalTree(child.pid!, 'SIGKILL'));
  let screen = '';
  child.stdout!.on('data', (chunk) => (screen += chunk));
  const { path, exitCode } = readReports(child.stdio[3] as Readable);
  return {
    exitCode,
    resize: resizerFor((await path)!),
    screen: () => screen,
    type: (keys: string) => child.stdin!.write(keys),
    shows: (pattern: RegExp) =>
      until(
        `the terminal to show ${pattern}`,
        () => pattern.exec(screen) ?? Promise.reject(new Error(screen)),
      ),
  };
}
