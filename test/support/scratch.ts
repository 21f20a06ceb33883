import { mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const directories: string[] = [];

/** A new, empty directory that is removed when this process exits. */
export function scratchDirectory(): string {
  // Registered late, so that it runs after the exit handler that kills child processes.
  if (directories.length === 0) process.on('exit', removeAll);
  const directory = realpathSync(mkdtempSync(join(tmpdir(), 'motelet-')));
  directories.push(directory);
  return directory;
}

function removeAll() {
  for (const directory of directories) rmSync(directory, { recursive: true, force: true, maxRetries: 3 });
}
