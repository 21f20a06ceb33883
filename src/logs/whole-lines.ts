import { Transform, type Writable } from 'node:stream';
import { finished } from 'node:stream/promises';
import { NEWLINE } from './log-source.ts';

/** The start of a longer line is passed on without its end. */
const MAX_BUFFERED_BYTES = 1024 * 1024;

/** Passes on what `work` writes. If that fails within a line, the line is left out. */
export async function inWholeLines<T>(
  output: Writable,
  signal: AbortSignal,
  work: (input: Writable) => Promise<T>,
): Promise<T> {
  let buffered: Buffer = Buffer.alloc(0);
  let hasFailed = false;
  const input = new Transform({
    transform(chunk: Buffer, _encoding, done) {
      const bytes = Buffer.concat([buffered, chunk]);
      const whole = bytes.length > MAX_BUFFERED_BYTES ? bytes.length : bytes.lastIndexOf(NEWLINE) + 1;
      buffered = bytes.subarray(whole);
      done(null, bytes.subarray(0, whole));
    },
    flush: (done) => done(null, hasFailed ? undefined : buffered),
  });
  input.pipe(output, { end: false });
  try {
    return await work(input);
  } catch (error) {
    hasFailed = true;
    throw error;
  } finally {
    await finished(input.end(), { signal }).catch(() => input.destroy());
  }
}
