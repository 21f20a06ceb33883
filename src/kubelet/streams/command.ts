import type { CommandStreams, Transfer } from '../backend.ts';
import type { Call } from '../call.ts';
import { explain } from '../error-response.ts';
import { followResizes } from './resize.ts';
import type { CommandChannels, CommandConnection } from './transport.ts';
import { unlessAborted } from '../../protocol/unless-aborted.ts';

/** Runs an exec or attach. It always ends in a Status, because kubectl takes silence for success. */
export async function runCommand(
  transfer: Transfer<CommandStreams, number>,
  connection: CommandConnection,
  tty: boolean,
  call: Call,
): Promise<void> {
  const work = unlessAborted(connection.channels, call.signal).then((channels) =>
    runToLastByte(transfer, channels, tty, call),
  );
  const status = await unlessAborted(work, call.signal).then(exitStatus, (error) => ({
    metadata: {},
    status: 'Failure',
    message: explain(error, call),
  }));
  await Promise.allSettled([connection.close(status), work]);
}

async function runToLastByte(
  transfer: Transfer<CommandStreams, number>,
  { stdin, stdout, stderr, resize }: CommandChannels,
  tty: boolean,
  call: Call,
): Promise<number> {
  const flush = (): Promise<unknown> => {
    // Unread input would keep the socket paused, and a caller may not read until it has written.
    stdin?.destroy();
    return Promise.all([stdout?.flush(), stderr?.flush()]);
  };
  try {
    const exitCode = await transfer(
      { stdin, stdout, stderr, tty, onResize: followResizes(resize, call) },
      call.signal,
    );
    await flush();
    return exitCode;
  } catch (error) {
    await flush().catch(() => {});
    throw error;
  }
}

function exitStatus(exitCode: number): object {
  if (exitCode === 0) return { metadata: {}, status: 'Success' };
  // client-go reads the code as one unsigned byte, and a failure must not wrap round to success.
  const reported = exitCode & 0xff || 0xff;
  return {
    metadata: {},
    status: 'Failure',
    message: `command terminated with non-zero exit code ${exitCode}`,
    reason: 'NonZeroExitCode',
    details: { causes: [{ reason: 'ExitCode', message: String(reported) }] },
  };
}
