import { execFile } from 'node:child_process';
import { createInterface } from 'node:readline';
import type { Readable } from 'node:stream';
import { DEFAULT_PATH } from '../../src/protocol/vocabulary.ts';
import { findProgram, startError, type Launch } from './process.ts';
import { shellQuote } from '../../src/formats/shell-quote.ts';

export interface TerminalSize {
  cols?: number;
  rows?: number;
}

function sizeArguments({ cols = 0, rows = 0 }: TerminalSize): string[] {
  return ['cols', String(Math.min(cols, 0xffff)), 'rows', String(Math.min(rows, 0xffff))];
}

/**
 * The same command on a terminal that `script` makes, so the agent needs no native module. It reports
 * on descriptor 3: a line with the terminal's path when it is ready, and one with the exit code.
 */
export function onTerminal(launch: Launch, size: TerminalSize = {}): Launch {
  let script: string;
  try {
    script = findProgram({ command: ['script'], env: {}, cwd: '/' });
  } catch {
    throw startError('a terminal needs the program "script" on the device, from util-linux or BusyBox');
  }
  const { SHELL } = launch.env;
  const inside = [
    `(PATH=${DEFAULT_PATH}; stty ${sizeArguments(size).join(' ')}; tty >&3)`,
    SHELL === undefined ? 'unset SHELL' : `SHELL=${shellQuote(SHELL)}`,
    // The shell must outlive Ctrl-C to report the code, and must not comment on it.
    'trap : INT QUIT TERM',
    'exec 2>/dev/null',
    `(exec ${launch.command.map(shellQuote).join(' ')} 2>&1 3>&-)`,
    'echo $? >&3',
  ];
  return {
    ...launch,
    command: [script, '-qc', inside.join('\n'), '/dev/null'],
    env: { ...launch.env, SHELL: '/bin/sh' },
  };
}

/** Reads what `onTerminal` reports. Each is undefined if the terminal was lost first. */
export function readReports(reports: Readable): {
  path: Promise<string | undefined>;
  exitCode: Promise<number | undefined>;
} {
  const lines = createInterface({ input: reports.on('error', () => {}) })[Symbol.asyncIterator]();
  const next = async (): Promise<string | undefined> => (await lines.next()).value as string | undefined;
  const path = next();
  return { path, exitCode: path.then(next).then((line) => (line ? Number(line) : undefined)) };
}

/** Returns a function that resizes the terminal. Of sizes that come quickly, only the last is applied. */
export function resizerFor(path: string): (cols: number, rows: number) => void {
  let wanted: TerminalSize | undefined;
  let isBusy = false;
  function apply(): void {
    if (isBusy || !wanted) return;
    isBusy = true;
    execFile(
      'stty',
      ['-F', path, ...sizeArguments(wanted)],
      { env: { PATH: DEFAULT_PATH }, timeout: 5000 },
      () => {
        isBusy = false;
        apply();
      },
    );
    wanted = undefined;
  }
  return (cols, rows) => {
    wanted = { cols, rows };
    if (/^\/dev\/pts\/\d+$/.test(path)) apply();
  };
}
