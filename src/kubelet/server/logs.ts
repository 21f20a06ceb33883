import type { ServerResponse } from 'node:http';
import { Writable } from 'node:stream';
import { finished } from 'node:stream/promises';
import type { Transfer } from '../backend.ts';
import type { Call } from '../call.ts';
import { explain } from '../error-response.ts';
import { abortOnStall, linger } from '../stall.ts';
import { unlessAborted } from '../../protocol/unless-aborted.ts';

/** Throws only while nothing has been sent, so that the failure can still be a status. */
export async function serveLogs(
  transfer: Transfer<Writable>,
  follow: boolean,
  response: ServerResponse,
  call: Call,
): Promise<void> {
  const { socket } = response.req;
  response.setHeader('content-type', 'text/plain');
  if (follow) response.flushHeaders();
  const output = bodyOf(response, call);
  const stopWatching = abortOnStall(socket, call);
  const work = (async () => {
    await transfer(output, call.signal);
    await finished(output.end());
  })();
  try {
    await unlessAborted(work, call.signal);
    response.end();
  } catch (error) {
    // What the backend wrote before it failed is still owed to the caller.
    await unlessAborted(finished(output.end()), call.signal).catch(() => output.destroy());
    if (!response.headersSent) throw error;
    // The missing last chunk tells a direct caller. The API server hides it, so it is also said in words.
    response.write(`\nerror: the log was cut short: ${explain(error, call)}\n`, () => socket.end());
    await linger(socket, call.limits.lingerMs);
  } finally {
    stopWatching();
    await work.catch(() => {});
  }
}

/** The backend may end or destroy this stream without deciding how the response ends. */
function bodyOf(response: ServerResponse, call: Call): Writable {
  let waiting: ((error?: Error) => void) | undefined;
  const proceed = (error?: Error): void => {
    const done = waiting;
    waiting = undefined;
    done?.(error);
  };
  response.on('drain', proceed);
  return new Writable({
    highWaterMark: call.limits.streamBufferBytes,
    writev(chunks, done) {
      const bytes = chunks.length === 1 ? chunks[0]!.chunk : Buffer.concat(chunks.map(({ chunk }) => chunk));
      if (response.write(bytes)) done();
      else waiting = done;
    },
    destroy(error, done) {
      proceed(error ?? new Error('the log stream is closed'));
      done(error);
    },
  }).on('error', () => {});
}
