import type { Readable } from 'node:stream';

const HEADER_BYTES = 8;
const STDERR = 2;

export interface Frame {
  isStderr: boolean;
  bytes: Buffer;
}

/** The output in an engine's stream. That of a terminal has no frames. A stream that breaks just ends. */
export async function* framesOf(source: Readable, isTerminal: boolean): AsyncGenerator<Frame> {
  let held: Buffer = Buffer.alloc(0);
  try {
    for await (const chunk of source as AsyncIterable<Buffer>) {
      if (isTerminal) yield { isStderr: false, bytes: chunk };
      else held = held.length > 0 ? Buffer.concat([held, chunk]) : chunk;
      for (
        let end;
        held.length >= HEADER_BYTES && held.length >= (end = HEADER_BYTES + held.readUInt32BE(4));
      ) {
        yield { isStderr: held[0] === STDERR, bytes: held.subarray(HEADER_BYTES, end) };
        held = held.subarray(end);
      }
    }
  } catch {
    // Whoever reads asks the engine what has become of the process.
  }
}
