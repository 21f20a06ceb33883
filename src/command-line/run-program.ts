import type { Command } from 'commander';
import { printable } from '../protocol/text.ts';

/** Runs the command line, and turns a failure into a message and an exit code. */
export async function runProgram(program: Command): Promise<void> {
  // `motelet crds | head` is no failure.
  process.stdout.on('error', (error: NodeJS.ErrnoException) => process.exit(error.code === 'EPIPE' ? 0 : 1));
  try {
    await program.parseAsync();
  } catch (error) {
    const lines = (error instanceof Error ? error.message : String(error)).split('\n');
    process.stderr.write(`motelet: ${lines.map((line) => printable(line, 1000)).join('\n')}\n`);
    process.exit(1);
  }
}
