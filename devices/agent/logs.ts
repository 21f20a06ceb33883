import { readLog, type LogSource } from '../../src/logs/read-log.ts';
import { MsgKind, toNumber, type wire } from '../../src/protocol/envelope.ts';
import type { Stream } from '../client/device.ts';

const unlessNegative = (value: number): number | undefined => (value < 0 ? undefined : value);

/** Answers LOGS from a log. */
export async function sendLog(log: LogSource, request: wire.LogsCmd, stream: Stream): Promise<void> {
  const selection = {
    follow: request.follow,
    timestamps: request.timestamp,
    since: request.since ? Date.now() - toNumber(request.maxAgeMs) : undefined,
    tailLines: unlessNegative(toNumber(request.tailLines)),
    limitBytes: unlessNegative(toNumber(request.bytesLimit)),
  };
  for await (const chunk of readLog(log, selection, stream.signal)) {
    if (stream.signal.aborted) return;
    await stream.write(MsgKind.DATA, chunk);
  }
}
