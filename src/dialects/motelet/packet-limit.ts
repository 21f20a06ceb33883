import type { Connection } from '../../broker/connection.ts';
import { encodeEnvelope, type Envelope } from '../../protocol/envelope.ts';
import { commandToJson } from '../../protocol/json-envelopes.ts';
import { MAX_CHUNK } from '../../protocol/chunk.ts';
import { TooLargeError } from '../../session/errors.ts';

/** [MQTT-3.3]: a PUBLISH's fixed header, and its topic's length. */
const HEADER_BYTES = 7;
/** More than a chunk's envelope and packet id take. */
const ENVELOPE_BYTES = { protobuf: 40, json: 100 };
/** What JSON makes of a control character. */
const JSON_GROWTH = 6;

type Route = Pick<Connection, 'identity' | 'speaksJson' | 'maxPacketBytes'>;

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
    const room = this.#bytes - this.#headerBytes;
    const fitting = this.#route.speaksJson
      ? (room - ENVELOPE_BYTES.json) / JSON_GROWTH
      : room - ENVELOPE_BYTES.protobuf;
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
    const { identity, speaksJson } = this.#route;
    return HEADER_BYTES + Buffer.byteLength(`${identity.topicNamespace}/${speaksJson ? 'json/' : ''}cmd`);
  }

  #sizeOf(envelope: Envelope): number {
    const payload = this.#route.speaksJson ? commandToJson(envelope) : encodeEnvelope(envelope);
    return this.#headerBytes + Buffer.byteLength(payload);
  }
}
