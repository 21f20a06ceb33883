// Compression is Eclipse Tahu's convention, and no part of the specification.
import { unzipSync } from 'node:zlib';
import { TokenBucket } from '../../protocol/token-bucket.ts';
import { LimitError } from '../errors.ts';
import { decodePayload } from './decode.ts';
import { SPARKPLUG_LIMITS } from './limits.ts';
import type { Payload } from './schema.ts';

const COMPRESSED = 'SPBV1.0_COMPRESSED';
const { expandedBytes, expansion } = SPARKPLUG_LIMITS;

/** Decodes payloads, compressed or not. */
export class PayloadReader {
  readonly #expansion = new TokenBucket(expansion);

  read(bytes: Uint8Array): Payload {
    const outer = decodePayload(bytes);
    if (outer.uuid !== COMPRESSED) return outer;
    const inner = decodePayload(this.#expand(outer.body ?? new Uint8Array()));
    if (inner.uuid === COMPRESSED) throw new Error('it is compressed twice');
    return { metrics: inner.metrics, seq: inner.seq ?? outer.seq };
  }

  /** GZIP and DEFLATE differ in their headers, so the metric `algorithm` is not needed. */
  #expand(body: Uint8Array): Buffer {
    if (this.#expansion.spend(0) > 0)
      throw new LimitError(`compressed payloads are over the limit of ${expansion.perSecond} bytes a second`);
    try {
      const expanded = unzipSync(body, { maxOutputLength: expandedBytes });
      this.#expansion.spend(expanded.length);
      return expanded;
    } catch (cause) {
      // DEFLATE expands no more than this.
      this.#expansion.spend(Math.min(expandedBytes, body.length * 1032));
      if (cause instanceof RangeError) throw new LimitError(`it expands to over ${expandedBytes} bytes`);
      throw new Error(`it cannot be decompressed: ${(cause as Error).message}`, { cause });
    }
  }
}
