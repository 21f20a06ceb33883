import type { Duplex } from 'node:stream';
import { nextStreamId, type Command } from '../../../dialects/motelet/command.ts';
import type { Link } from '../../../dialects/motelet/link.ts';
import { SilenceTimer } from '../../../dialects/motelet/silence-timer.ts';
import type { StreamInput } from '../../../dialects/motelet/stream-input.ts';
import { runStream } from '../../../dialects/motelet/stream.ts';
import { CmdKind, encodeBody, wire } from '../../../protocol/envelope.ts';
import { explained } from './refusals.ts';

/** The end of input closes both directions on arhat, so it waits until the output has been quiet this long. */
const QUIET_MS = 5000;

/** Carries one connection to a port on the loopback of the device, or with `podUid` of that pod. */
export function forwardConnection(
  link: Link,
  { podUid, port, connection }: { podUid?: string; port: number; connection: Duplex },
  signal: AbortSignal,
): Promise<void> {
  const payload = encodeBody(wire.PortForwardCmd, { podUid, network: 'tcp', port });
  return carryConnection(link, { command: { kind: CmdKind.PORT_FORWARD, payload }, connection }, signal);
}

/** Joins the connection to the stream that the command opens. */
export async function carryConnection(
  link: Link,
  { command, connection }: { command: Command; connection: Duplex },
  signal: AbortSignal,
): Promise<void> {
  const sid = nextStreamId();
  const hasHalfClose = link.can('credit');
  let quiet: SilenceTimer | undefined;
  let hasEndedInput = false;
  const endInput = (input: StreamInput): void => {
    hasEndedInput = true;
    void input.end();
  };
  const onStart = (input: StreamInput): void => {
    input.copyFrom(connection, link).then(
      () =>
        hasHalfClose
          ? endInput(input)
          : (quiet = new SilenceTimer(link.channel, QUIET_MS, () => endInput(input))),
      () => {},
    );
  };
  const onOutput = (): unknown => hasEndedInput || quiet?.refresh();
  const { error } = await explained(
    runStream(link, { sid, command, stdout: connection, onStart, onOutput }, signal),
  ).finally(() => quiet?.stop());
  if (!hasHalfClose) link.channel.closeStream(sid);
  // arhat reports an ordinary close as an error.
  if (error && (hasHalfClose || !hasEndedInput)) return explained(Promise.reject(error));
  if (connection.writable) connection.end();
}
