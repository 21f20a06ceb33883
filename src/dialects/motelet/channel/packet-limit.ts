import { MAX_CHUNK } from '../../../protocol/chunk.ts';
import type { Envelope } from '../../../protocol/envelope.ts';
import { TooLargeError } from '../../../session/errors.ts';
import type { EnvelopeConnection } from './envelope-connection.ts';
import { topicOf } from './topics.ts';

/** [MQTT-3.3]: a PUBLISH's fixed header, and its topic's length. */
const HEADER_BYTES = 7;

type Route = Pick<EnvelopeConnection, 'identity' | 'encoding' | 'maxPacketBytes'>;

/** The largest packet that reaches a device. A larger one would be dropped in silence, or cost us the broker. */
export class PacketLimit {
  /** As the device has announced it. */
  ofDevice = Infinity;
  readonly #route: Route;

  constructor(route: Route) {
    this.#route = route;
  }

  /** The most bytes of a stream or an upload that are sure to fit in one packet. */
  get maxChunk(): number {
    const fitting = this.#route.encoding.chunkFitting(this.#bytes - this.#headerBytes);
    return Math.max(1, Math.min(MAX_CHUNK, Math.floor(fitting)));
  }

  fits(envelope: Envelope): boolean {
    return this.#bytes === Infinity || this.#sizeOf(envelope) <= this.#bytes;
  }

  require(envelope: Envelope): void {
    if (this.fits(envelope)) return;
    const whose = this.#bytes === this.ofDevice ? 'that the device can take' : 'that go through the broker';
    throw new TooLargeError(
      `the command makes a packet of ${this.#sizeOf(envelope)} bytes, over the ${this.#bytes} ${whose}`,
    );
  }

  get #bytes(): number {
    return Math.min(this.ofDevice, this.#route.maxPacketBytes ?? Infinity);
  }

  get #headerBytes(): number {
    const { identity, encoding } = this.#route;
    return HEADER_BYTES + Buffer.byteLength(topicOf(encoding, identity.topicNamespace, 'cmd'));
  }

  #sizeOf(envelope: Envelope): number {
    return this.#headerBytes + this.#route.encoding.encodeCommand(envelope).length;
  }
}
