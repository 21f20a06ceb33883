import { constants, deflateRawSync, deflateSync, inflateRawSync, inflateSync } from 'node:zlib';
import { DICTIONARY } from './dictionary.ts';

const WINDOW_BYTES = 32 * 1024;

export type Headers = ReadonlyMap<string, string>;

/**
 * All header blocks in one direction are one zlib stream, flushed after each (2.6.10.1). At a flush its
 * only state is the window, so each block is inflated alone with the window as its dictionary. That is
 * synchronous, where a zlib stream would make every later frame wait for the thread pool.
 */
export class HeaderBlockReader {
  readonly #maxBytes: number;
  #window: Buffer | undefined;

  constructor(maxBytes: number) {
    this.#maxBytes = maxBytes;
  }

  read(compressed: Buffer): Headers {
    const dictionary = this.#window ?? DICTIONARY;
    const inflate = this.#window ? inflateRawSync : inflateSync;
    let block: Buffer;
    try {
      block = inflate(compressed, {
        dictionary,
        finishFlush: constants.Z_SYNC_FLUSH,
        maxOutputLength: this.#maxBytes,
      });
    } catch (cause) {
      throw new Error(`a header block is corrupt, or larger than ${this.#maxBytes} bytes`, { cause });
    }
    this.#window = Buffer.concat([dictionary, block]).subarray(-WINDOW_BYTES);
    return parse(block);
  }
}

/** A block with no headers needs no compressor: a stored block of four zeros, then the flush. */
export function emptyHeaderBlock(isFirst: boolean): Buffer {
  return Buffer.from(`${isFirst ? '7801' : ''}000400fbff00000000000000ffff`, 'hex');
}

function parse(block: Buffer): Headers {
  let at = 0;
  const take = (length: number): Buffer => {
    if (length > block.length - at) throw new Error('a header block is cut short');
    return block.subarray(at, (at += length));
  };
  const text = (): string => take(take(4).readUInt32BE()).toString();
  const headers = new Map<string, string>();
  for (let left = take(4).readUInt32BE(); left > 0; left--) headers.set(text().toLowerCase(), text());
  return headers;
}

export function headerBlock(headers: Record<string, string>): Buffer {
  const word = (value: number): Buffer => Buffer.of(value >>> 24, value >>> 16, value >>> 8, value);
  const texts = Object.entries(headers).flatMap((pair) => pair.map((text) => Buffer.from(text)));
  return Buffer.concat([word(texts.length / 2), ...texts.flatMap((text) => [word(text.length), text])]);
}

/** A caller's block. Each stands alone, which is valid in the one stream that they make. */
export function compressHeaders(headers: Record<string, string>, isFirst: boolean): Buffer {
  const block = headerBlock(headers);
  const finishFlush = constants.Z_SYNC_FLUSH;
  return isFirst
    ? deflateSync(block, { finishFlush, dictionary: DICTIONARY })
    : deflateRawSync(block, { finishFlush });
}
