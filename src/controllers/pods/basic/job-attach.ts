import type { Container } from '../../../kube/objects.ts';
import { RequestError, type CommandStreams, type Transfer } from '../../../kubelet/backend.ts';
import type { Link } from '../../../dialects/motelet/link.ts';
import { StreamOutput } from '../../../dialects/motelet/stream-output.ts';
import { terminalResizer } from '../../../dialects/motelet/stream.ts';
import type { Envelope } from '../../../protocol/envelope.ts';
import { explained } from '../streams/refusals.ts';
import type { JobProcess } from './job-process.ts';

const NO_INPUT = 'this container was started before the gateway restarted, and can take no more input';

/** Joins the stream that the gateway holds to a job. Leaving does not stop the job. */
export function attachToJob(
  link: Link,
  process: JobProcess,
  { stdin, stdinOnce, tty }: Container,
): Transfer<CommandStreams, number> {
  return async (streams, signal) => {
    if (streams.stdin && stdin && !process.input) throw new RequestError('invalid', NO_INPUT);
    let leave: (error?: unknown) => void = () => {};
    const left = new Promise<void>(
      (resolve, reject) => (leave = (error) => (error ? reject(error) : resolve())),
    );
    const output = new StreamOutput(link, streams, leave, 'drop');
    const spectator = (envelope: Envelope | undefined): void => (envelope ? output.take(envelope) : leave());
    const onAbort = (): void => leave(signal.reason);
    process.spectators.add(spectator);
    signal.addEventListener('abort', onAbort);
    if (signal.aborted || process.outcome) onAbort();
    const resize = terminalResizer(link, process.sid);
    if (tty) streams.onResize((size) => void process.input?.opened.then(() => resize(size)));
    const copied = streams.stdin && process.input?.copyFrom(streams.stdin, link).catch(() => {});
    // As on a kubelet, the end of the caller's input ends the container's only with stdinOnce.
    void copied?.then(() => (stdinOnce ? process.input?.end() : undefined));
    try {
      await explained(left);
    } finally {
      process.spectators.delete(spectator);
      signal.removeEventListener('abort', onAbort);
      output.close();
    }
    if (process.outcome) return 0;
    throw new RequestError(
      'unavailable',
      `the link to the device was lost: ${link.cause?.message ?? 'it broke off'}`,
    );
  };
}
