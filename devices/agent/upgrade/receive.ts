import { addAbortSignal, PassThrough } from 'node:stream';
import { gunzipSync } from 'node:zlib';
import { MsgKind } from '../../../src/protocol/envelope.ts';
import { MAX_BUNDLE } from '../../../src/protocol/vocabulary.ts';
import { CommandError, type Stream } from '../../client/device.ts';
import { diskSpace } from '../../system/system-info.ts';
import { checksumOf, type Bundles } from './bundles.ts';

/** `<UPGRADE_COMMAND> received SHA256 SIZE` prints how many of those bytes the agent has already. */
export const RECEIVED_QUERY = 'received';
const KEPT_MS = 3_600_000;

export interface UpgradeRequest {
  checksum: string;
  attempt: string;
  /** How long the new agent has to connect. */
  trialMs: number;
}

const isWithin = (text: string | undefined, max: number): boolean => Number(text) >= 1 && Number(text) <= max;

/** Takes bundles in. What has come of one is kept for a while, so that a lost link does not cost it again. */
export class BundleReceiver {
  readonly #bundles: Bundles;
  #partial: { name: string; bytes: Buffer; expiry: NodeJS.Timeout } | undefined;

  constructor(bundles: Bundles) {
    this.#bundles = bundles;
  }

  async answerQuery([, checksum, size]: string[], stream: Stream): Promise<void> {
    stream.start();
    await stream.write(MsgKind.DATA, Buffer.from(String(this.#received(`${checksum} ${size}`).length)));
  }

  /** Serves `<UPGRADE_COMMAND> SHA256 SIZE SECONDS ATTEMPT [OFFSET]`. The bundle is SIZE bytes in gzip; the input has those from OFFSET on. */
  async receive(argv: string[], stream: Stream): Promise<UpgradeRequest> {
    const [checksum = '', size, seconds, attempt = '', offset = '0'] = argv;
    if (!/^[0-9a-f]{64}$/.test(checksum) || !isWithin(size, MAX_BUNDLE) || !isWithin(seconds, 86_400))
      throw new CommandError('not an upgrade; use "motelet upgrade"');
    const { total, available } = diskSpace(this.#bundles.stateDirectory);
    if (total > 0 && available < Number(size)) throw new CommandError('no space left on device');
    const bytes = unpacked(await this.#read(`${checksum} ${size}`, Number(offset), Number(size), stream));
    if (!bytes || checksumOf(bytes) !== checksum)
      throw new CommandError('the bundle does not match its checksum, and was not used');
    this.#bundles.store(bytes);
    return { checksum, attempt: attempt.slice(0, 32), trialMs: Number(seconds) * 1000 };
  }

  #received(name: string): Buffer {
    return this.#partial?.name === name ? this.#partial.bytes : Buffer.alloc(0);
  }

  async #read(name: string, offset: number, size: number, stream: Stream): Promise<Buffer> {
    const chunks = [this.#received(name).subarray(0, offset)];
    if (chunks[0]?.length !== offset)
      throw new CommandError('the agent no longer has the start of the bundle');
    clearTimeout(this.#partial?.expiry);
    this.#partial = undefined;
    const input = addAbortSignal(stream.signal, new PassThrough());
    let left = size - offset;
    stream.start(input);
    try {
      for await (const chunk of input as AsyncIterable<Buffer>) {
        chunks.push(chunk);
        if ((left -= chunk.length) <= 0) break;
      }
      return Buffer.concat(chunks);
    } catch (error) {
      const expiry = setTimeout(() => (this.#partial = undefined), KEPT_MS).unref();
      this.#partial = { name, bytes: Buffer.concat(chunks), expiry };
      throw error;
    }
  }
}

function unpacked(packed: Buffer): Buffer | undefined {
  try {
    return gunzipSync(packed, { maxOutputLength: MAX_BUNDLE });
  } catch {
    return undefined;
  }
}
