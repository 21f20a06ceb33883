import type { Readable } from 'node:stream';
import type { CommandStreams, TerminalSize } from '../backend.ts';
import type { Call } from '../call.ts';

/** Reads `{"Width":80,"Height":24}` objects, which WebSocket clients send with no newline between them. */
export function followResizes(input: Readable | undefined, call: Call): CommandStreams['onResize'] {
  let latest: TerminalSize | undefined;
  let listener: ((size: TerminalSize) => void) | undefined;
  let unfinished = '';
  const refuse = (): void => {
    call.fault('kubelet-stream', 'malformed terminal size');
    call.abort(new Error('malformed terminal size'));
  };
  input?.on('data', (bytes: Buffer) => {
    const objects = (unfinished + bytes.toString('latin1')).split('}');
    unfinished = objects.pop()!;
    if (unfinished.length > call.limits.resizeMessageBytes) refuse();
    for (const text of objects) {
      if (call.signal.aborted) return;
      const size = parseSize(`${text}}`);
      if (!size) return refuse();
      latest = size;
      listener?.(size);
    }
  });
  return (registered) => {
    listener = registered;
    if (latest) registered(latest);
  };
}

function parseSize(text: string): TerminalSize | undefined {
  try {
    // Go matches field names in any case, and clients rely on it.
    const { width = 0, height = 0 } = JSON.parse(text.toLowerCase()) as { width?: number; height?: number };
    const valid = [width, height].every((cells) => Number.isInteger(cells) && cells >= 0 && cells <= 0xffff);
    return valid ? { columns: width, rows: height } : undefined;
  } catch {
    return undefined;
  }
}
