import os from 'node:os';
import { decodeBody, wire } from '../../src/protocol/envelope.ts';
import { DEFAULT_PATH, usageKey, type AllowWord } from '../../src/protocol/vocabulary.ts';
import { exitWith, type Stream } from '../client/device.ts';
import { runCommand } from './command.ts';
import { requireAllowed } from './permissions.ts';
import type { Pipes } from './pipes.ts';
import type { UsageReporter } from './usage.ts';

export interface ExecContext {
  allow: readonly AllowWord[];
  pipes: Pipes;
  usage: UsageReporter;
}

/** Serves EXEC. The agent's own environment may hold its credentials, so no command inherits it. */
export async function serveExec(
  body: Uint8Array,
  stream: Stream,
  { allow, pipes, usage }: ExecContext,
): Promise<void> {
  const { podUid, container, command, envs, stdin, stdout, stderr, tty, size, job } = decodeBody(
    wire.ExecOrAttachCmd,
    body,
  );
  if (podUid) requireAllowed(allow, 'host', 'process pods');
  else requireAllowed(allow, 'exec', 'commands on the host');
  if (job) stream.outliveLink();
  const launch = { command, env: { PATH: DEFAULT_PATH, HOME: os.homedir(), ...envs }, cwd: '/' };
  let untrack = (): void => {};
  const onStart = (pid: number): void => {
    if (job) untrack = usage.track(usageKey(podUid, container), pid);
  };
  const wanted = {
    stdin,
    stdout,
    stderr,
    terminal: tty ? (size ?? {}) : undefined,
    isContainer: job,
    onStart,
  };
  exitWith(await runCommand(launch, wanted, stream, pipes).finally(() => untrack()));
}
