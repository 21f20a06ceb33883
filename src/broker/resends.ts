import type { InboundPublish } from './aedes/contract.ts';

/** How many packets back one is recognised, unless its topic asks for more. */
const USUAL_WINDOW = 32;
const SAMPLED_BYTES = 256;

function fingerprintOf({ messageId = 0, topic, payload }: InboundPublish): number {
  let hash = Math.imul(messageId, 0x9e3779b1) ^ payload.length;
  for (let at = 0; at < topic.length; at++) hash = Math.imul(hash ^ topic.charCodeAt(at), 0x01000193);
  for (const byte of payload.subarray(0, SAMPLED_BYTES)) hash = Math.imul(hash ^ byte, 0x01000193);
  return hash;
}

/**
 * Recognises a PUBLISH that one device sends again. Some clients do so after a second without an acknowledgement,
 * which on a slow link is every time, and also on their next connection.
 */
export class Resends {
  readonly #fingerprints: number[] = [];

  /** Call for each packet above QoS 0. */
  isRepeat(packet: InboundPublish, window = USUAL_WINDOW): boolean {
    const fingerprint = fingerprintOf(packet);
    // [MQTT-3.3.1-1]: a resend has DUP, though its first try may have been lost.
    if (packet.dup && this.#fingerprints.includes(fingerprint)) return true;
    if (this.#fingerprints.push(fingerprint) > window) this.#fingerprints.shift();
    return false;
  }
}
