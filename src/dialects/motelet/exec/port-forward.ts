import type { Duplex } from 'node:stream';
import { nextStreamId } from '../../../session/stream-id.ts';
import { type Command } from '../channel/command.ts';
import type { Link } from '../channel/link.ts';
import type { StreamInput } from './stream-input.ts';
import { runStream } from './stream.ts';

/** Joins the connection to the stream that the command opens. */
export async function carryConnection(
  link: Link,
  { command, connection }: { command: Command; connection: Duplex },
  signal: AbortSignal,
): Promise<void> {
  const sid = nextStreamId();
  const deferred = link.quirks.halfClose();
  const onStart = (input: StreamInput): void => {
    const endInput = (): void => void input.end();
    input.copyFrom(connection, link).then(
      () => (deferred ? deferred.whenQuiet(endInput) : endInput()),
      () => {},
    );
  };
  const onOutput = (): void => deferred?.noteOutput();
  const { error } = await runStream(
    link,
    { sid, command, stdout: connection, onStart, onOutput },
    signal,
  ).finally(() => deferred?.stop());
  if (deferred) link.channel.closeStream(sid);
  if (error && !deferred?.hasClosed) throw error;
  if (connection.writable) connection.end();
}
