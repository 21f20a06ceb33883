import {
  CmdKind,
  decodeBody,
  decodeEnvelope,
  encodeEnvelope,
  MsgKind,
  wire,
} from '../../protocol/envelope.ts';
import { messageFromJson } from '../../protocol/json-envelopes.ts';

/** No call has this id, so the answer only shows that the device is there. */
const PROBE_SID = 1;
/** A STATE message is smaller than this. */
const STATE_BYTES = 512;

/** The smallest question that every device answers, by the end of its topic. */
export const PROBES = {
  cmd: encodeEnvelope({ kind: CmdKind.NODE_INFO_GET, sid: PROBE_SID, complete: true }),
  'json/cmd': Buffer.from(JSON.stringify({ kind: 'NODE_INFO_GET', sid: String(PROBE_SID), body: {} })),
};

function stateNumber(bytes: Buffer, isJson: boolean): unknown {
  const { kind, payload } = isJson ? messageFromJson(bytes) : decodeEnvelope(bytes);
  return kind === (MsgKind.STATE as number) && decodeBody(wire.StateMsg, payload).kind;
}

/** Undefined for any other message, or for none at all. */
export function stateIn(payload: Buffer, isJson: boolean): 'online' | 'offline' | undefined {
  try {
    const state = payload.length < STATE_BYTES && stateNumber(payload, isJson);
    if (state === wire.StateMsg.Kind.ONLINE) return 'online';
    return state === wire.StateMsg.Kind.OFFLINE ? 'offline' : undefined;
  } catch {
    return undefined;
  }
}
