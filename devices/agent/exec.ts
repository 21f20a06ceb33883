import os from 'node:os';
import { decodeBody, wire } from '../../src/protocol/envelope.ts';
import { DEFAULT_PATH, type AllowWord } from '../../src/protocol/vocabulary.ts';
import { exitWith, type Stream } from '../client/device.ts';
import { runCommand } from './command.ts';
import { requireAllowed } from './permissions.ts';
import type { Pipes } from './pipes.ts';

export interface ExecContext {
  allow: readonly AllowWord[];
  pipes: Pipes;
}

/** Serves EXEC. The agent's own environment may hold its credentials, so no command inherits it. */
export async function serveExec(
  body: Uint8Array,
  stream: Stream,
  { allow, pipes }: ExecContext,
): Promise<void> {
  const { command, envs, stdin, stdout, stderr, job } = decodeBody(wire.ExecOrAttachCmd, body);
  if (job) requireAllowed(allow, 'host', 'process pods');
  else requireAllowed(allow, 'exec', 'commands on the host');
  if (job) stream.outliveLink();
  const launch = { command, env: { PATH: DEFAULT_PATH, HOME: os.homedir(), ...envs }, cwd: '/' };
  exitWith(await runCommand(launch, { stdin, stdout, stderr, isContainer: job }, stream, pipes));
}
