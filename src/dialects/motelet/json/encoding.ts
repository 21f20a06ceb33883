import { commandToJson, messageFromJson } from '../../../protocol/json-envelopes.ts';
import type { Encoding } from '../channel/envelope-connection.ts';

/** More than a chunk's envelope and packet id take. */
const ENVELOPE_BYTES = 100;
/** What JSON makes of a control character. */
export const JSON_GROWTH = 6;

export const JSON_ENCODING: Encoding = {
  topicPrefix: 'json/',
  isForScripts: true,
  encodeCommand: (envelope) => Buffer.from(commandToJson(envelope)),
  decodeMessage: messageFromJson,
  chunkFitting: (payloadBytes) => (payloadBytes - ENVELOPE_BYTES) / JSON_GROWTH,
};
