import type { Readable } from 'node:stream';

const HEADER_BYTES = 8;
const STDERR = 2;

export interface Frame {
  isStderr: boolean;
  bytes: Buffer;
}

/** The output in an engine's stream. That of a terminal has no frames. A stream that breaks just ends. */
export async function* framesOf(source: Readable, isTerminal: boolean): AsyncGenerator<Frame> {
  let buffered: Buffer = Buffer.alloc(0);
  try {
    for await (const chunk of source as AsyncIterable<Buffer>) {
      if (isTerminal) yield { isStderr: false, bytes: chunk };
      else buffered = buffered.length > 0 ? Buffer.concat([buffered, chunk]) : chunk;
      for (
        let end;
        buffered.length >= HEADER_BYTES && buffered.length >= (end = HEADER_BYTES + buffered.readUInt32BE(4));
      ) {
        yield { isStderr: buffered[0] === STDERR, bytes: buffered.subarray(HEADER_BYTES, end) };
        buffered = buffered.subarray(end);
      }
    }
  } catch {
    // Whoever reads asks the engine what has become of the process.
  }
}
