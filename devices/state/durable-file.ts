import { closeSync, fsyncSync, openSync, renameSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';

/** A function is given the open file. */
type Content = string | Uint8Array | ((file: number) => string);

function flush(path: string, flags: string, content?: Content, mode?: number): void {
  const file = openSync(path, flags, mode);
  try {
    if (content !== undefined) writeFileSync(file, typeof content === 'function' ? content(file) : content);
    fsyncSync(file);
  } finally {
    closeSync(file);
  }
}

export function flushDirectory(path: string): void {
  flush(path, 'r');
}

/** Writes a file, by default a private one, and returns once it is on the medium. A power cut leaves the old content or the new. */
export function writeDurably(path: string, content: Content, mode = 0o600): void {
  flush(`${path}.new`, 'w', content, mode);
  renameSync(`${path}.new`, path);
  flushDirectory(dirname(path));
}
