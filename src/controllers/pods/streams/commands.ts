import { PassThrough } from 'node:stream';
import type { CommandStreams, TerminalSize } from '../../../kubelet/backend.ts';
import { nextStreamId } from '../../../dialects/motelet/command.ts';
import { exitCodeOf } from '../../../dialects/motelet/exit-code.ts';
import type { Link } from '../../../dialects/motelet/link.ts';
import { execCommand, killAbandoned } from '../../../dialects/motelet/remote-process.ts';
import type { StreamInput } from '../../../dialects/motelet/stream-input.ts';
import { runStream, terminalResizer } from '../../../dialects/motelet/stream.ts';
import { CmdKind, encodeBody, wire } from '../../../protocol/envelope.ts';
import { explained } from './refusals.ts';
import { NotRunError } from '../../../session/errors.ts';

/** kubectl sends a terminal's size just after it opens the streams. */
const FIRST_SIZE_MS = 200;

/** Without `command`, it is an attach to a container that the device holds. */
export type RemoteCommand = Pick<
  wire.ExecOrAttachCmd.$Properties,
  'podUid' | 'container' | 'command' | 'envs'
>;

/** Runs an exec or an attach on the device, and resolves to its exit code. */
export async function runRemote(
  link: Link,
  remote: RemoteCommand,
  streams: CommandStreams,
  signal: AbortSignal,
): Promise<number> {
  const { stdout, stderr, tty } = streams;
  // arhat loses all output of a terminal that has no input.
  const stdin = streams.stdin ?? (tty ? new PassThrough() : undefined);
  const sid = nextStreamId();
  const terminal = tty ? await followTerminal(link, sid, streams) : undefined;
  const body = {
    ...remote,
    envs: { ...(tty && { TERM: 'xterm' }), ...remote.envs },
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
  const { error, started } = await explained(
    runStream(link, { sid, command, stdout, stderr, onStart }, signal),
  ).catch((failure: unknown) => {
    if (!((failure as Error).cause instanceof NotRunError)) killAbandoned(link, sid);
    throw failure;
  });
  return error ? (exitCodeOf(error, started) ?? explained(Promise.reject(error))) : 0;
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
