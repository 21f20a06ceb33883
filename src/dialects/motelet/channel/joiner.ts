import { MsgKind, ProtocolError, type Envelope } from '../../../protocol/envelope.ts';
import { decodeError } from './errors.ts';
import type { Receiver } from './inbound.ts';
import { LINK_LIMITS } from './limits.ts';

/** A receiver for one message of the expected kind, which may come in slices. */
export function joiner(
  expected: MsgKind,
  done: (body: Uint8Array) => void,
  fail: (error: Error) => void,
): Receiver {
  const slices: Uint8Array[] = [];
  let size = 0;
  let joining: number | undefined;
  return {
    fail,
    receive({ kind, payload, complete }: Envelope) {
      if (kind !== expected && kind !== MsgKind.ERROR) {
        throw new ProtocolError(`expected ${MsgKind[expected]}, got kind ${kind}`);
      }
      // An error may also break off a reply that has begun.
      if (kind !== joining) slices.length = 0;
      joining = kind;
      size += payload.length;
      if (size > LINK_LIMITS.replyBytes)
        throw new ProtocolError(`a message is over ${LINK_LIMITS.replyBytes} bytes`);
      if (payload.length > 0) slices.push(payload);
      if (!complete) return;
      if (kind === MsgKind.ERROR) throw decodeError(Buffer.concat(slices));
      done(Buffer.concat(slices));
    },
  };
}
