import { closeSync } from 'node:fs';
import type { Readable } from 'node:stream';
import { MsgKind } from '../../src/protocol/envelope.ts';
import type { Stream } from '../client/device.ts';
import type { Pipes } from './pipes.ts';
import { findProgram, signalGroup, startProcess, type Launch } from './process.ts';

export interface Wanted {
  stdin: boolean;
  stdout: boolean;
  stderr: boolean;
  /** Children end with the command, as they do with a container. */
  isContainer: boolean;
}

/** Runs a command with its standard streams on `stream`, and resolves to its exit code. */
export async function runCommand(
  launch: Launch,
  wanted: Wanted,
  stream: Stream,
  pipes: Pipes,
): Promise<number> {
  const program = findProgram(launch);
  const needs = [wanted.stdin, wanted.stdout, wanted.stderr];
  const ends = await Promise.all(
    needs.map(async (isNeeded, fd) => (isNeeded ? pipes.take(fd === 0 ? 'read' : 'write') : undefined)),
  );
  try {
    const { child, exited } = await startProcess(
      program,
      launch,
      ends.map((pipe, fd) => pipe?.descriptor ?? (needs[fd] ? 'pipe' : 'ignore')),
    ).finally(() => ends.forEach((pipe) => pipe && closeSync(pipe.descriptor)));
    const [stdout, stderr] = [ends[1]?.socket ?? child.stdout, ends[2]?.socket ?? child.stderr];
    const kill = (): void => {
      signalGroup(child.pid, 'SIGKILL');
      for (const output of [stdout, stderr]) output?.destroy();
    };
    stream.signal.addEventListener('abort', kill);
    if (stream.signal.aborted) kill();
    stream.onSignal = (signal) => signalGroup(child.pid, signal);
    stream.start(ends[0]?.socket ?? child.stdin ?? undefined);
    const copied = Promise.all([copy(stdout, stream, MsgKind.DATA), copy(stderr, stream, MsgKind.STDERR)]);
    const exitCode = await exited;
    if (wanted.isContainer) signalGroup(child.pid, 'SIGKILL');
    await copied;
    stream.signal.removeEventListener('abort', kill);
    return exitCode;
  } finally {
    for (const pipe of ends) pipe?.socket.destroy();
    pipes.restock();
  }
}

export async function copy(source: Readable | null, stream: Stream, kind: MsgKind): Promise<void> {
  try {
    for await (const chunk of source ?? []) await stream.write(kind, chunk as Buffer);
  } catch (error) {
    if (!stream.signal.aborted) throw error;
  }
}
