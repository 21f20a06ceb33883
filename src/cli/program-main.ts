// The entry of the bundle with every command but the agent.
import { optimiseLater } from './optimise-later.ts';
import { createProgram } from './program.ts';
import { runProgram } from '../command-line/run-program.ts';

export function main(): Promise<void> {
  optimiseLater();
  return runProgram(createProgram());
}

/** Only code that has run gets saved bytecode. These load most of what any command does. */
export async function preload(): Promise<void> {
  createProgram();
  await Promise.all([import('../gateway/gateway.ts'), import('../admin/token-create.ts')]);
}
