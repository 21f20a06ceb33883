import type { Container } from '../../../kube/objects.ts';
import { RequestError, type CommandStreams, type Transfer } from '../../../kubelet/backend.ts';
import type { DeviceSession } from '../../../session/device-session.ts';
import type { JobMessage } from '../../../session/jobs.ts';
import { explained } from '../streams/request-errors.ts';
import type { JobProcess } from './job-process.ts';

const NO_INPUT = 'this container was started before the gateway restarted, and can take no more input';

/** Joins the stream that the gateway has to a job. Leaving does not stop the job. */
export function attachToJob(
  session: DeviceSession,
  process: JobProcess,
  { stdin, stdinOnce = false, tty = false }: Container,
): Transfer<CommandStreams, number> {
  const { jobs } = session;
  if (!jobs) throw new RequestError('invalid', 'this device runs no jobs');
  return async (streams, signal) => {
    const input = process.inputOn(jobs);
    if (streams.stdin && stdin && !input) throw new RequestError('invalid', NO_INPUT);
    let leave: (error?: unknown) => void = () => {};
    const left = new Promise<void>(
      (resolve, reject) => (leave = (error) => (error ? reject(error) : resolve())),
    );
    // As on a kubelet, the end of the caller's input ends the container's only with stdinOnce.
    const attachment = jobs.attach(process.sid, streams, { input, tty, stdinOnce, onStall: leave });
    const onMessage = (message: JobMessage | undefined): void =>
      message ? attachment.show(message) : leave();
    const onAbort = (): void => leave(signal.reason);
    process.attached.add(onMessage);
    signal.addEventListener('abort', onAbort);
    if (signal.aborted || process.outcome) onAbort();
    try {
      await explained(left);
    } finally {
      process.attached.delete(onMessage);
      signal.removeEventListener('abort', onAbort);
      attachment.close();
    }
    if (process.outcome) return 0;
    throw new RequestError(
      'unavailable',
      `the link to the device was lost: ${session.cause?.message ?? 'it broke off'}`,
    );
  };
}
