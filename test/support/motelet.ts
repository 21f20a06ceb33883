import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { buffer, text } from 'node:stream/consumers';
import { packageFile } from '../../src/package/package-file.ts';
import { startMotelet } from '../../src/dev/demo/local-gateway.ts';
import { noteSent } from './examples-sent.ts';

export const BIN = packageFile('dist/src/cli/main.js');

export interface RunOptions {
  env?: Record<string, string>;
  input?: Buffer | string;
}

/** Runs a program to its end, with only PATH and `env` in its environment. */
export async function run(program: string, args: string[], { env, input }: RunOptions = {}) {
  const child = spawn(program, args, { env: { PATH: process.env.PATH, ...env } });
  if (typeof input === 'string') noteSent(input);
  child.stdin.on('error', () => {}).end(input);
  const [bytes, stderr, [code]] = await Promise.all([
    buffer(child.stdout),
    text(child.stderr),
    once(child, 'close'),
  ]);
  return { code: code as number, stdout: bytes.length < 2 ** 24 ? bytes.toString() : '', bytes, stderr };
}

/** Runs the built command to its end. */
export function motelet(args: string[], options?: RunOptions) {
  return run(process.execPath, [BIN, ...args], options);
}

/** A long-running motelet command that can be stopped, killed and started again. */
export function service(name: string, args: string[], directory: string, through?: string[]) {
  let child: ReturnType<typeof startMotelet> | undefined;
  let isRunning = false;
  const logText = () => readFileSync(join(directory, 'logs', `${name}.log`), 'utf8');
  return {
    get child() {
      return child!;
    },
    get isRunning() {
      return isRunning;
    },
    /** Later flags override earlier ones. */
    start(moreArgs: string[] = []) {
      // Pods inherit it. Each has a user of its own, and a second run must be able to add to the file of the first.
      const umask = process.umask(args[0] === 'agent' ? 0 : 0o022);
      child = startMotelet(name, [...args, ...moreArgs], directory, through);
      process.umask(umask);
      isRunning = true;
      void child.exited.then(() => (isRunning = false));
    },
    stop: async (graceMs?: number) => child?.stop(graceMs),
    async kill() {
      process.kill(child!.pid, 'SIGKILL');
      await child!.exited;
    },
    logText,
    /** The JSON lines of all its runs. */
    logged: (): any[] =>
      logText()
        .split('\n')
        .filter((line) => line.startsWith('{'))
        .map((line) => JSON.parse(line)),
    residentBytes: () =>
      Number(/VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${child!.pid}/status`, 'utf8'))![1]) * 1024,
  };
}
