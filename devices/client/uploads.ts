import { blockHash, MAX_UPLOAD_BYTES } from '../../src/protocol/blocks.ts';
import {
  decodeBody,
  encodeBody,
  ErrorKind,
  MsgKind,
  ProtocolError,
  wire,
  type Envelope,
} from '../../src/protocol/envelope.ts';
import { sizeOf } from '../../src/protocol/chunk.ts';
import { hex } from '../../src/protocol/pod-hashes.ts';
import { Reorderer } from '../../src/protocol/reorderer.ts';
import { takeBytes } from '../../src/protocol/stream-writer.ts';
import { CommandError, type Message } from './device.ts';

/** Blocks stay this long after the last one came or was used, for an upload that is resumed. */
const KEPT_MS = 600_000;

interface Block {
  hash: string;
  size: number;
  bytes: Uint8Array | undefined;
}

interface Upload {
  size: number;
  blocks: Block[];
  missing: Block[];
  /** The beginning of the first missing block. */
  pieces: Uint8Array[];
  reorderer: Reorderer;
}

/** Gathers the payloads of large commands. Their blocks outlast the connection, so none has to cross twice. */
export class Uploads {
  readonly #open = new Map<number, Upload>();
  /** By hash, the least recently used first. */
  readonly #kept = new Map<string, Uint8Array>();
  #keptBytes = 0;
  #forgetting: NodeJS.Timeout | undefined;

  /** Serves UPLOAD. */
  begin(sid: number, body: Uint8Array): Message {
    const byHash = new Map<string, Block>();
    const missing: number[] = [];
    const blocks = decodeBody(wire.UploadCmd, body).blocks.map(({ hash: digest, size }, index) => {
      const hash = hex(digest);
      const block = byHash.get(hash) ?? { hash, size, bytes: this.#kept.get(hash) };
      if (block.bytes) this.#keep(hash, block.bytes);
      else if (!byHash.has(hash)) missing.push(index);
      byHash.set(hash, block);
      return block;
    });
    const size = blocks.reduce((sum, block) => sum + (block.bytes?.length ?? block.size), 0);
    if (size > MAX_UPLOAD_BYTES) throw new CommandError(`an upload is over ${MAX_UPLOAD_BYTES} bytes`);
    this.#open.set(sid, {
      size,
      blocks,
      missing: missing.map((index) => blocks[index] as Block),
      pieces: [],
      reorderer: new Reorderer({ envelopes: 2048, bytes: size }),
    });
    this.#closeAbandoned();
    return { kind: MsgKind.UPLOAD, payload: encodeBody(wire.UploadMsg, { missing }) };
  }

  has(sid: number): boolean {
    return this.#open.has(sid);
  }

  /** Serves SLICE. */
  receive(envelope: Envelope): void {
    const upload = this.#open.get(envelope.sid);
    if (!upload) return;
    const { missing, pieces, reorderer } = upload;
    pieces.push(...reorderer.push(envelope).map(({ payload }) => payload));
    for (let block; (block = missing[0]) && sizeOf(pieces) >= block.size; missing.shift()) {
      const bytes = Buffer.concat(takeBytes(pieces, block.size));
      if (blockHash(bytes) !== block.hash) throw new ProtocolError('a block does not have its hash');
      block.bytes = bytes;
      this.#keep(block.hash, bytes);
    }
    if (missing.length === 0) pieces.length = 0;
  }

  /** Ends the upload, and gives all its bytes. */
  take(sid: number): Uint8Array {
    const upload = this.#open.get(sid);
    this.close(sid);
    if (upload?.missing.length !== 0)
      throw new CommandError('a part of the command did not reach the device', { kind: ErrorKind.EXPIRED });
    return Buffer.concat(upload.blocks.map(({ bytes }) => bytes as Uint8Array));
  }

  close(sid: number): void {
    this.#open.delete(sid);
  }

  closeAll(): void {
    this.#open.clear();
  }

  /** A gateway keeps to half of this, so the oldest are ones whose end we have missed. */
  #closeAbandoned(): void {
    let total = 0;
    for (const [sid, { size }] of [...this.#open].reverse())
      if ((total += size) > 2 * MAX_UPLOAD_BYTES) this.close(sid);
  }

  #keep(hash: string, bytes: Uint8Array): void {
    if (!this.#kept.delete(hash)) this.#keptBytes += bytes.length;
    this.#kept.set(hash, bytes);
    for (const [oldest, { length }] of this.#kept) {
      if (this.#keptBytes <= MAX_UPLOAD_BYTES) break;
      this.#kept.delete(oldest);
      this.#keptBytes -= length;
    }
    clearTimeout(this.#forgetting);
    this.#forgetting = setTimeout(() => {
      this.#kept.clear();
      this.#keptBytes = 0;
    }, KEPT_MS).unref();
  }
}
