import type { Writable } from 'node:stream';
import type { LogQuery, Transfer } from '../../../kubelet/backend.ts';
import { inWholeLines } from '../../../logs/whole-lines.ts';
import type { DeviceSession } from '../../../session/device-session.ts';
import type { LogRef } from '../../../session/exec.ts';
import { execOf, explained } from './request-errors.ts';

/** A log that the device keeps: a container's, or with no pod the agent's own. */
export function deviceLogs(session: DeviceSession, source: LogRef, query: LogQuery): Transfer<Writable> {
  const exec = execOf(session);
  const transfer: Transfer<Writable> = (output, signal) =>
    explained(exec.logs(source, query, output, signal));
  // A follower must see a prompt, which has no end.
  return query.follow
    ? transfer
    : (output, signal) => inWholeLines(output, signal, (input) => transfer(input, signal));
}
