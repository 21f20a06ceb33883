import { BROKER_LIMITS } from './limits.ts';

const CONTINUES = 0x80;
const MOST_LENGTH_BYTES = 4;

/** Follows MQTT's fixed headers through a byte stream, because aedes would buffer 256 MiB unasked. */
export class PacketSizes {
  /** How many it has seen begin. */
  count = 0;
  #limit = BROKER_LIMITS.connectPacketBytes;
  #bodyLeft = 0;
  /** -1 while the packet's first byte is awaited. */
  #lengthBytes = -1;
  #length = 0;

  /** Of the packet under way. */
  get bodyLeft(): number {
    return this.#bodyLeft;
  }

  /** Says what is wrong, if the chunk announces a packet that is too large. */
  inspect(chunk: Uint8Array): string | undefined {
    for (let offset = 0; offset < chunk.length;) {
      const skipped = Math.min(this.#bodyLeft, chunk.length - offset);
      this.#bodyLeft -= skipped;
      offset += skipped;
      if (offset < chunk.length && !this.#takeHeaderByte(chunk[offset++] ?? 0)) {
        return `a packet is larger than the limit of ${this.#limit} bytes`;
      }
    }
    return undefined;
  }

  /** [MQTT-2.2.3]: seven bits of length to a byte, least significant first. */
  #takeHeaderByte(byte: number): boolean {
    if (this.#lengthBytes++ < 0) return true;
    this.#length += (byte & ~CONTINUES) * 128 ** (this.#lengthBytes - 1);
    if (this.#length > this.#limit) return false;
    if (byte & CONTINUES) return this.#lengthBytes < MOST_LENGTH_BYTES;
    this.count++;
    this.#bodyLeft = this.#length;
    this.#length = 0;
    this.#lengthBytes = -1;
    this.#limit = BROKER_LIMITS.packetBytes;
    return true;
  }
}
