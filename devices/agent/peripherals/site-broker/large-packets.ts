import { Transform } from 'node:stream';

/** A type and flags, and a length of up to four bytes. */
const MAX_HEADER_BYTES = 5;
/** Of a packet that is skipped, so much is read to name its topic. */
const PEEK_BYTES = 256;

/** Undefined while a part of it has yet to come. */
function headerOf(bytes: Buffer): { headerBytes: number; packetBytes: number } | undefined {
  let length = 0;
  for (let at = 1; at < bytes.length; at++) {
    const byte = bytes[at] as number;
    length += (byte & 0x7f) * 128 ** (at - 1);
    if (byte < 0x80 || at + 1 === MAX_HEADER_BYTES)
      return { headerBytes: at + 1, packetBytes: at + 1 + length };
  }
  return undefined;
}

/**
 * Passes MQTT packets on, but for those of over `maxBytes`. MQTT 3.1.1 has no way to refuse them, mqtt.js would hold
 * 256 MB, and to hang up on one that is retained would only bring it again.
 */
export function withoutLargePackets(maxBytes: number, onSkipped: (topic: string) => void): Transform {
  let held: Buffer = Buffer.alloc(0);
  /** What is left of the present packet. */
  let left = 0;
  let isSkipping = false;
  return new Transform({
    transform(chunk: Buffer, _, done) {
      const bytes = held.length > 0 ? Buffer.concat([held, chunk]) : chunk;
      let from = 0;
      let at = 0;
      const passOn = (): void => {
        if (!isSkipping && at > from) this.push(bytes.subarray(from, at));
      };
      while (at + left < bytes.length) {
        at += left;
        left = 0;
        const header = headerOf(bytes.subarray(at, at + MAX_HEADER_BYTES));
        const isLarge = header !== undefined && header.packetBytes > maxBytes;
        if (!header || (isLarge && bytes.length - at < PEEK_BYTES)) break;
        if (isLarge || isSkipping) {
          passOn();
          from = at;
        }
        isSkipping = isLarge;
        left = header.packetBytes;
        if (isLarge) onSkipped(topicOf(bytes.subarray(at + header.headerBytes, at + PEEK_BYTES)));
      }
      const taken = Math.min(left, bytes.length - at);
      at += taken;
      left -= taken;
      passOn();
      held = Buffer.from(bytes.subarray(at));
      done();
    },
  });
}

function topicOf(body: Buffer): string {
  return body.toString('utf8', 2, 2 + body.readUInt16BE());
}
