import { closeSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { LogFile } from '../../../src/logs/log-file.ts';
import { readLog } from '../../../src/logs/read-log.ts';
import { MsgKind } from '../../../src/protocol/envelope.ts';
import type { Stream } from '../../client/device.ts';
import type { Wanted } from '../../system/command.ts';
import type { Pipes } from '../../system/pipes.ts';
import { isRunning, killHelper, startHelper, type ProcessId } from '../../system/helper.ts';
import { LOGGER } from './logger-script.ts';
import type { Output, Stdio } from './output.ts';

const DRAIN_MS = 5000;

/** For a container that takes no input: both its outputs share one pipe to the logger, so they stay in order. */
export async function plumbToLogger(directory: string, pipes: Pipes): Promise<Stdio> {
  const pipe = await pipes.take('write', { blocking: true });
  const args = ['-c', LOGGER, 'motelet-logger', join(directory, 'log')];
  try {
    const { id, child } = await startHelper(args, [pipe?.ours ?? 'pipe', 'ignore', 'ignore']);
    const output = pipe?.theirs ?? (child.stdin as NonNullable<typeof child.stdin>);
    const close = (): void => (pipe ? closeSync(pipe.theirs) : void child.stdin?.destroy());
    return { stdin: 'ignore', stdout: output, stderr: output, helpers: { logger: id }, close };
  } catch (error) {
    if (pipe) closeSync(pipe.theirs);
    throw error;
  } finally {
    if (pipe) closeSync(pipe.ours);
  }
}

export class LoggedOutput implements Output {
  readonly log: LogFile;
  readonly #logger: ProcessId | undefined;

  constructor(directory: string, logger: ProcessId | undefined) {
    this.log = new LogFile(join(directory, 'log'), { live: true });
    this.#logger = logger;
  }

  poll(): void {
    this.log.refresh();
  }

  async attach({ stdout }: Wanted, stream: Stream): Promise<void> {
    this.poll();
    stream.start();
    for await (const chunk of readLog(
      this.log,
      { follow: true, timestamps: false, tailLines: 0 },
      stream.signal,
    )) {
      if (stream.signal.aborted) return;
      if (stdout) await stream.write(MsgKind.DATA, chunk);
    }
  }

  async drain(): Promise<void> {
    // It ends when the last writer has, unless a stranger has got hold of the pipe.
    for (
      let pause = 1, waited = 0;
      waited < DRAIN_MS && isRunning(this.#logger);
      waited += pause, pause *= 1.2
    )
      await sleep(pause);
    killHelper(this.#logger);
    this.poll();
    this.log.finish();
  }

  release(): void {
    this.log.finish();
  }
}
