import { CmdKind, decodeEnvelope, encodeEnvelope } from '../../../protocol/envelope.ts';
import { nextStreamId } from '../../../session/stream-id.ts';
import type { Channel } from './channel.ts';
import type { EnvelopeConnection } from './envelope-connection.ts';
import { LINK_LIMITS } from './limits.ts';

function sidOf(payload: Uint8Array): number | undefined {
  try {
    return decodeEnvelope(payload).sid;
  } catch {
    return undefined;
  }
}

/**
 * Takes over a connection that has been replaced, and resolves to whether a device is still at its other end.
 * One that publishes over other connections is heard on the successor.
 */
export function isStillAnswered(
  connection: EnvelopeConnection,
  successor: Channel | undefined,
): Promise<boolean> {
  const sid = nextStreamId();
  return new Promise((resolve) => {
    const settle = (isAnswered: boolean): void => {
      clearTimeout(deadline);
      stopListening?.();
      resolve(isAnswered);
    };
    const deadline = setTimeout(settle, LINK_LIMITS.replacedMs, false).unref();
    const stopListening = successor?.isOpen
      ? successor.listen(sid, { receive: () => settle(true), fail() {} })
      : undefined;
    connection.listen({
      message: (payload) => (sidOf(payload) === sid ? settle(true) : connection.wasted(payload.length)),
      closed: () => settle(false),
    });
    connection.publish(encodeEnvelope({ kind: CmdKind.NODE_INFO_GET, sid, complete: true }));
  });
}
