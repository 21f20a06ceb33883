#!/usr/bin/env node
import { printable } from '../protocol/text.ts';
import { createProgram } from './program.ts';

// `motelet crds | head` is no failure.
process.stdout.on('error', (error: NodeJS.ErrnoException) => process.exit(error.code === 'EPIPE' ? 0 : 1));

try {
  await createProgram().parseAsync();
} catch (error) {
  const lines = (error instanceof Error ? error.message : String(error)).split('\n');
  process.stderr.write(`motelet: ${lines.map((line) => printable(line, 1000)).join('\n')}\n`);
  process.exit(1);
}
