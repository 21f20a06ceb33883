import type { PacketHandler, PacketLimits } from './contract.ts';

const PUBLISH = 3;
const CONTINUES = 0x80;
const MAX_LENGTH_BYTES = 4;
const SMALL_BYTES = 4096;

/** Follows MQTT's fixed headers through a byte stream, because aedes would buffer 256 MiB unasked. */
export class PacketSizes {
  /** How many packets it has seen begin that are too small for their bytes to be what they cost. */
  small = 0;
  readonly #limits: PacketLimits;
  readonly #owner: Pick<PacketHandler, 'maySendLargePacket'> | undefined;
  #seenAhead = 0;
  #limit: number;
  #bodyLeft = 0;
  /** -1 while the packet's first byte is awaited. */
  #lengthBytes = -1;
  #length = 0;
  #isPublish = false;

  constructor(limits: PacketLimits, owner?: Pick<PacketHandler, 'maySendLargePacket'>) {
    this.#owner = owner;
    this.#limits = limits;
    this.#limit = limits.connectPacketBytes;
  }

  /** Says what is wrong, if the chunk announces a packet that is too large. */
  inspect(chunk: Uint8Array): string | undefined {
    const seen = Math.min(this.#seenAhead, chunk.length);
    this.#seenAhead -= seen;
    for (let offset = seen; offset < chunk.length;) {
      const skipped = Math.min(this.#bodyLeft, chunk.length - offset);
      this.#bodyLeft -= skipped;
      offset += skipped;
      if (offset < chunk.length && !this.#takeHeaderByte(chunk[offset++] ?? 0)) {
        return `a packet is larger than the limit of ${this.#limit} bytes`;
      }
    }
    return undefined;
  }

  /** So many of the last bytes will come again. */
  expectAgain(bytes: number): void {
    this.#seenAhead += bytes;
  }

  /** [MQTT-2.2.3]: seven bits of length to a byte, least significant first. */
  #takeHeaderByte(byte: number): boolean {
    if (this.#lengthBytes++ < 0) {
      this.#isPublish = byte >> 4 === PUBLISH;
      return true;
    }
    this.#length += (byte & ~CONTINUES) * 128 ** (this.#lengthBytes - 1);
    if (this.#length > this.#limit && this.#isPublish && this.#owner?.maySendLargePacket())
      this.#limit = this.#limits.largePacketBytes;
    if (this.#length > this.#limit) return false;
    if (byte & CONTINUES) return this.#lengthBytes < MAX_LENGTH_BYTES;
    if (this.#length < SMALL_BYTES) this.small++;
    this.#bodyLeft = this.#length;
    this.#length = 0;
    this.#lengthBytes = -1;
    this.#limit = this.#limits.packetBytes;
    return true;
  }
}
