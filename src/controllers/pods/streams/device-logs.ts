import type { Writable } from 'node:stream';
import { RequestError, type LogQuery, type Transfer } from '../../../kubelet/backend.ts';
import { nextStreamId } from '../../../dialects/motelet/command.ts';
import type { Link } from '../../../dialects/motelet/link.ts';
import { runStream } from '../../../dialects/motelet/stream.ts';
import { inWholeLines } from '../../../logs/whole-lines.ts';
import { CmdKind, encodeBody, wire } from '../../../protocol/envelope.ts';
import { explained } from './refusals.ts';

const NO_OWN_LOG = 'the device keeps no log of its own; arhat needs a log file with "kubeLog: true"';

/** A log that the device keeps: a container's, or with no pod the agent's own. */
export function deviceLogs(
  link: Link,
  which: { podUid?: string; container?: string; run?: number },
  query: LogQuery,
): Transfer<Writable> {
  const { follow, previous, timestamps, since, tailLines = -1, limitBytes = -1 } = query;
  const payload = encodeBody(wire.LogsCmd, {
    ...which,
    follow,
    previous,
    timestamp: timestamps,
    tailLines,
    bytesLimit: limitBytes,
    ...(since !== undefined && {
      since: new Date(since).toISOString(),
      maxAgeMs: Math.max(0, Math.round(Date.now() - since)),
    }),
  });
  const transfer: Transfer<Writable> = async (output, signal) => {
    const request = { sid: nextStreamId(), command: { kind: CmdKind.LOGS, payload }, mayStaySilent: follow };
    const { error } = await explained(
      runStream(link, { ...request, stdout: output, stderr: output }, signal),
    );
    if (error?.kind === 'NotFound' && !which.podUid) throw new RequestError('invalid', NO_OWN_LOG);
    if (error) await explained(Promise.reject(error));
  };
  // A follower must see a prompt, which has no end.
  return follow
    ? transfer
    : (output, signal) => inWholeLines(output, signal, (input) => transfer(input, signal));
}
