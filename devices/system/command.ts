import { closeSync } from 'node:fs';
import { Socket } from 'node:net';
import type { Readable, Writable } from 'node:stream';
import { MsgKind } from '../../src/protocol/envelope.ts';
import { KILLED_CODE } from '../../src/protocol/vocabulary.ts';
import type { Stream } from '../client/device.ts';
import type { Pipes } from './pipes.ts';
import { readProcessTable, signalTree } from './process-table.ts';
import { findProgram, startTracked, type Launch, type Wrap } from './process.ts';
import type { RunningCommand } from './running-commands.ts';
import { onTerminal, readReports, resizerFor, type TerminalSize } from './terminal.ts';

export interface Wanted {
  stdin: boolean;
  stdout: boolean;
  stderr: boolean;
  terminal?: TerminalSize;
  wrap?: Wrap;
  onStart?: (pid: number, tracked: RunningCommand) => void;
  /** Called before the last output is awaited, which a child that was left behind would hold up. */
  onExit?: () => void;
}

interface Running {
  pid: number;
  exited: Promise<number>;
  tracked: RunningCommand;
  stdin: Writable | undefined;
  stdout: Readable | undefined;
  stderr: Readable | undefined;
  reports: Readable | undefined;
}

function streamOn(ours: number, childFd: number): Readable {
  return new Socket({ fd: ours, writable: childFd === 0, readable: childFd > 0 });
}

async function start(
  launch: Launch,
  { stdin, stdout, stderr, terminal, wrap }: Wanted,
  pipes: Pipes,
): Promise<Running> {
  // A terminal or a wrapper would hide that the program is missing.
  findProgram(launch);
  const inner = terminal ? onTerminal(launch, terminal) : launch;
  const actual = (await wrap?.(inner)) ?? inner;
  const needs = terminal ? [true, true, false, true] : [stdin, stdout, stderr];
  const ends = await Promise.all(
    needs.map(async (isNeeded, fd) => (isNeeded ? pipes.take(fd === 0 ? 'read' : 'write') : undefined)),
  );
  try {
    const stdio = ends.map((pipe, fd) => pipe?.theirs ?? (needs[fd] ? 'pipe' : 'ignore'));
    const { child, exited, tracked } = await startTracked(findProgram(actual), actual, stdio);
    const end = <T>(fd: number): T | undefined =>
      (ends[fd] ? streamOn(ends[fd].ours, fd) : (child.stdio[fd] ?? undefined)) as T | undefined;
    return {
      pid: child.pid as number,
      exited,
      tracked,
      stdin: end(0),
      stdout: end(1),
      stderr: end(2),
      reports: end(3),
    };
  } catch (error) {
    for (const pipe of ends) if (pipe) closeSync(pipe.ours);
    throw error;
  } finally {
    for (const pipe of ends) if (pipe) closeSync(pipe.theirs);
  }
}

/** Runs a command with its standard streams on `stream`, and resolves to its exit code. */
export async function runCommand(
  launch: Launch,
  wanted: Wanted,
  stream: Stream,
  pipes: Pipes,
): Promise<number> {
  const { pid, exited, tracked, stdin, stdout, stderr, reports } = await start(launch, wanted, pipes);
  const closeStreams = (): void => [stdin, stdout, stderr].forEach((each) => each?.destroy());
  const kill = (): void => {
    signalTree(pid, 'SIGKILL');
    closeStreams();
  };
  stream.signal.addEventListener('abort', kill);
  if (stream.signal.aborted) kill();
  wanted.onStart?.(pid, tracked);
  stream.onSignal = (signal) => signalTree(pid, signal);
  const terminal = reports && readReports(reports);
  const path = await terminal?.path;
  if (path) {
    stream.onResize = resizerFor(path);
    // The terminal has a session of its own, which outlives `script`.
    tracked.started(readProcessTable().find(({ parent }) => parent === pid)?.pid);
  }
  stream.start(stdin);
  const copied = Promise.allSettled([
    stdout && stream.copy(MsgKind.DATA, stdout),
    stderr && stream.copy(MsgKind.STDERR, stderr),
  ]);
  const exitCode = await exited;
  wanted.onExit?.();
  await copied;
  tracked.ended();
  stream.signal.removeEventListener('abort', kill);
  closeStreams();
  pipes.restock();
  // Without a report, `script` itself was ended, which it may not admit.
  return terminal ? ((await terminal.exitCode) ?? (exitCode || KILLED_CODE)) : exitCode;
}
