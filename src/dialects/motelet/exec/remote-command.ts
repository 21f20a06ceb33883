import type { CommandStreams, TerminalSize } from '../../../kubelet/backend.ts';
import { CmdKind, encodeBody, wire } from '../../../protocol/envelope.ts';
import { NotRunError } from '../../../session/errors.ts';
import type { ContainerRef, ExecRequest } from '../../../session/exec.ts';
import { nextStreamId } from '../../../session/stream-id.ts';
import type { Link } from '../channel/link.ts';
import { exitCodeOf } from './exit-code.ts';
import { execCommand } from './remote-process.ts';
import type { StreamInput } from './stream-input.ts';
import { runStream, terminalResizer } from './stream.ts';

/** kubectl sends a terminal's size just after it opens the streams. */
const FIRST_SIZE_MS = 200;

export interface RemoteCommand extends ContainerRef, Partial<Pick<ExecRequest, 'command' | 'env'>> {
  /** The stream has broken off, and its process may still run. */
  onBreak?(sid: number): void;
}

/** Runs an exec on the device, or without `command` an attach. Resolves to its exit code. */
export async function runRemote(
  link: Link,
  remote: RemoteCommand,
  streams: CommandStreams,
  signal: AbortSignal,
): Promise<number> {
  const { stdout, stderr, tty } = streams;
  const stdin = link.quirks.inputOf(streams);
  const sid = nextStreamId();
  const terminal = tty ? await followTerminal(link, sid, streams) : undefined;
  const body = {
    podUid: remote.podUid,
    container: remote.container,
    command: remote.command,
    envs: { ...(tty && { TERM: 'xterm' }), ...remote.env },
    stdin: Boolean(stdin),
    stdout: Boolean(stdout),
    stderr: Boolean(stderr),
    tty,
    size: terminal?.size && { cols: terminal.size.columns, rows: terminal.size.rows },
  };
  const command = remote.command
    ? execCommand(link, sid, body)
    : { kind: CmdKind.ATTACH, payload: encodeBody(wire.ExecOrAttachCmd, body) };
  const onStart = (input: StreamInput): void => {
    terminal?.started();
    // Input that breaks off must not look complete; the stream is aborted then.
    if (stdin)
      input.copyFrom(stdin, link).then(
        () => input.end(),
        () => {},
      );
  };
  const { error, started } = await runStream(link, { sid, command, stdout, stderr, onStart }, signal).catch(
    (failure: unknown) => {
      if (!(failure instanceof NotRunError)) remote.onBreak?.(sid);
      throw failure;
    },
  );
  const exitCode = error ? exitCodeOf(error, started) : 0;
  if (exitCode === undefined) throw error;
  return exitCode;
}

async function followTerminal(
  link: Link,
  sid: number,
  streams: CommandStreams,
): Promise<{ size?: TerminalSize; started(): void }> {
  let size: TerminalSize | undefined;
  let hasStarted = false;
  const resize = terminalResizer(link, sid);
  await new Promise<void>((resolve) => {
    setTimeout(resolve, FIRST_SIZE_MS).unref();
    streams.onResize((latest) => {
      size = latest;
      if (hasStarted) resize(size);
      resolve();
    });
  });
  return {
    size,
    started() {
      hasStarted = true;
      if (size) resize(size);
    },
  };
}
