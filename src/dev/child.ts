import { spawn } from 'node:child_process';
import { appendFileSync, closeSync, fchmodSync, fstatSync, mkdirSync, openSync, readSync } from 'node:fs';
import { dirname } from 'node:path';
import type { Duplex } from 'node:stream';

export interface ChildOptions {
  name: string;
  command: string;
  args: string[];
  /** Laid over this process's environment; `undefined` removes a variable. */
  env?: NodeJS.ProcessEnv;
  cwd?: string;
  /** Standard output and error are appended here. */
  logFile: string;
}

export interface Exit {
  code: number | null;
  signal: NodeJS.Signals | null;
}

export interface Child {
  readonly name: string;
  readonly pid: number;
  /** Never rejects. A command that cannot be found exits with 127 and says so in the log. */
  readonly exited: Promise<Exit>;
  /** The last lines that this run wrote. */
  logTail(): string;
  /** SIGTERM, then SIGKILL after the grace period. Safe to repeat. */
  stop(graceMs?: number): Promise<Exit>;
}

/**
 * The shell forks a watchdog and then becomes the program, so the pid is the program's own. The watchdog
 * reads a socket that only we hold: a line means that the program has ended, end-of-file that we have died.
 * Either way it ends the process group. Unlike PR_SET_PDEATHSIG, this also works on macOS.
 */
const WITH_WATCHDOG = `
(trap '' TERM; read -r _ <&3 || { kill -TERM 0; sleep 1; }; kill -KILL 0) >/dev/null 2>&1 &
exec "$@" 3<&-`;

const TAIL_BYTES = 4096;
const TAIL_LINES = 15;

const runningGroups = new Set<number>();
process.on('exit', () => runningGroups.forEach(killGroup));

/** Runs a program in its own session, out of reach of the terminal's Ctrl-C. It cannot outlive this process. */
export function startChild({ name, command, args, env, cwd, logFile }: ChildOptions): Child {
  mkdirSync(dirname(logFile), { recursive: true });
  const log = openSync(logFile, 'a', 0o600);
  // The dashboard prints its secret, also to a log that an earlier run left readable.
  fchmodSync(log, 0o600);
  const logStart = fstatSync(log).size;
  const child = spawn('/bin/sh', ['-c', WITH_WATCHDOG, name, command, ...args], {
    cwd,
    detached: true,
    env: { ...process.env, ...env },
    stdio: ['ignore', log, log, 'pipe'],
  });
  closeSync(log);
  child.on('error', (error) => appendFileSync(logFile, `${error.message}\n`));
  const { pid } = child;
  if (pid === undefined) throw new Error(`Cannot start ${name}; see ${logFile}.`);

  runningGroups.add(pid);
  const watchdog = child.stdio[3] as Duplex;
  // The watchdog is already gone if someone killed the whole group.
  watchdog.on('error', () => {}).resume();
  child.once('exit', () => {
    runningGroups.delete(pid);
    watchdog.end('\n');
  });
  const exited = new Promise<Exit>((resolve) =>
    child.once('close', (code, signal) => resolve({ code, signal })),
  );

  return {
    name,
    pid,
    exited,
    logTail: () => readTail(logFile, logStart),
    stop(graceMs = 5000) {
      child.kill('SIGTERM');
      const timer = setTimeout(() => child.kill('SIGKILL'), graceMs);
      return exited.finally(() => clearTimeout(timer));
    },
  };
}

export function describeExit({ code, signal }: Exit): string {
  return signal ? `was killed by ${signal}` : `exited with code ${code}`;
}

function killGroup(leader: number): void {
  try {
    process.kill(-leader, 'SIGKILL');
  } catch {
    // It ended by itself just now.
  }
}

function readTail(file: string, earliest: number): string {
  let log: number | undefined;
  try {
    log = openSync(file, 'r');
    const buffer = Buffer.alloc(TAIL_BYTES);
    const length = readSync(log, buffer, { position: Math.max(earliest, fstatSync(log).size - TAIL_BYTES) });
    return buffer.toString('utf8', 0, length).trimEnd().split('\n').slice(-TAIL_LINES).join('\n');
  } catch {
    return `(cannot read ${file})`;
  } finally {
    if (log !== undefined) closeSync(log);
  }
}
