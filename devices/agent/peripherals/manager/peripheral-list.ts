import { deflateRawSync } from 'node:zlib';
import { encodeBody, MsgKind, wire } from '../../../../src/protocol/envelope.ts';
import type { Message } from '../../../client/device.ts';

/** A shorter list saves too little to pay for zlib's memory. */
const MIN_DEFLATED_BYTES = 1024;

export function listMessage(list: wire.PeripheralStatusListMsg.$Properties, mayDeflate = false): Message {
  const kind = MsgKind.PERIPHERAL_STATUS_LIST;
  const payload = encodeBody(wire.PeripheralStatusListMsg, list);
  if (!mayDeflate || payload.length < MIN_DEFLATED_BYTES) return { kind, payload };
  return { kind, payload: encodeBody(wire.PeripheralStatusListMsg, { deflated: deflateRawSync(payload) }) };
}
