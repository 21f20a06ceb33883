import { EventEmitter, once } from 'node:events';
import { MAX_SLICE_BYTES, MAX_UPLOAD_BYTES } from '../../../protocol/blocks.ts';
import { sizeOf } from '../../../protocol/chunk.ts';
import { CmdKind, decodeBody, encodeBody, MsgKind, ProtocolError, wire } from '../../../protocol/envelope.ts';
import { takeBytes } from '../../../protocol/stream-writer.ts';
import { nextStreamId } from '../../../session/stream-id.ts';
import type { Channel } from './channel.ts';
import type { CommandLane } from './command-lane.ts';
import { type Command } from './command.ts';
import type { SharedBytes } from './shared-bytes.ts';

type Upload = Pick<Command, 'outlastsStall'> & { bytes: SharedBytes; signal: AbortSignal };

/** Brings large payloads to a device in slices. Blocks that it has, from a broken upload or another, do not cross again. */
export class Uploader {
  readonly #channel: Channel;
  readonly #lane: CommandLane;
  readonly #underWay = new Set<Upload>();
  readonly #changes = new EventEmitter().setMaxListeners(0);

  constructor(channel: Channel, lane: CommandLane) {
    this.#channel = channel;
    this.#lane = lane;
  }

  /** Calls `use` with the upload's id once the device has all of it. */
  async send(upload: Upload, use: (uploadSid: number) => Promise<void>): Promise<void> {
    while (!this.#mayBegin(upload.bytes)) await once(this.#changes, 'ended', { signal: upload.signal });
    const sid = nextStreamId();
    this.#underWay.add(upload);
    try {
      await this.#sendSlices(sid, await this.#announce(sid, upload), upload.signal);
      await use(sid);
    } catch (error) {
      this.#channel.closeStream(sid);
      throw error;
    } finally {
      this.#underWay.delete(upload);
      this.#changes.emit('ended');
    }
  }

  /** One that is mostly the same as another waits for it, and then has little to send. */
  #mayBegin(bytes: SharedBytes): boolean {
    const others = [...this.#underWay].map((upload) => upload.bytes);
    const total = others.reduce((sum, { length }) => sum + length, bytes.length);
    return total <= MAX_UPLOAD_BYTES && others.every((other) => bytes.overlapWith(other) < bytes.length / 2);
  }

  /** Resolves to what the device lacks. */
  #announce(sid: number, { bytes, signal, outlastsStall }: Upload): Promise<Uint8Array[]> {
    const blocks = bytes.blocks.map((block) => ({
      hash: Buffer.from(block.hash, 'hex'),
      size: block.bytes.length,
    }));
    const command = {
      kind: CmdKind.UPLOAD,
      payload: encodeBody(wire.UploadCmd, { blocks }),
      signal,
      outlastsStall,
    };
    const decode = (body: Uint8Array): Uint8Array[] =>
      [...new Set(decodeBody(wire.UploadMsg, body).missing)].map((index) => {
        const block = bytes.blocks[index];
        if (!block) throw new ProtocolError(`an upload has no block ${index}`);
        return block.bytes;
      });
    return this.#channel.call(command, MsgKind.UPLOAD, decode, sid);
  }

  /** Waits for the last to be acknowledged: through a broker, the command could overtake it. */
  async #sendSlices(sid: number, missing: Uint8Array[], signal: AbortSignal): Promise<void> {
    const acknowledgements = new EventEmitter();
    let unacknowledged = 0;
    const onAcknowledged = (): void => {
      if (--unacknowledged === 0) acknowledgements.emit('all');
    };
    for (let seq = 0, remaining = sizeOf(missing); remaining > 0 && !signal.aborted; seq++) {
      const pieces = takeBytes(missing, Math.min(MAX_SLICE_BYTES, this.#channel.outbox.chunkSize));
      unacknowledged++;
      await this.#lane.send(
        { header: { kind: CmdKind.SLICE, sid, seq }, pieces },
        { remaining, signal, onAcknowledged },
      );
      remaining -= sizeOf(pieces);
    }
    if (unacknowledged > 0) await once(acknowledgements, 'all', { signal });
  }
}
