import { addAbortSignal, PassThrough } from 'node:stream';
import { gunzipSync } from 'node:zlib';
import { LARGEST_BUNDLE } from '../../../src/protocol/vocabulary.ts';
import { CommandError, type Stream } from '../../client/device.ts';
import { checksumOf, type Bundles } from './bundles.ts';

export interface UpgradeOrder {
  checksum: string;
  attempt: string;
  /** How long the new agent has to connect. */
  trialMs: number;
}

/** Serves `<UPGRADE_COMMAND> SHA256 SIZE SECONDS ATTEMPT`, whose input is SIZE bytes: the bundle in gzip. */
export async function receiveBundle(
  words: string[],
  stream: Stream,
  bundles: Bundles,
): Promise<UpgradeOrder> {
  const [checksum = '', size, seconds, attempt = ''] = words;
  const isWithin = (text: string | undefined, most: number): boolean =>
    Number(text) >= 1 && Number(text) <= most;
  if (!/^[0-9a-f]{64}$/.test(checksum) || !isWithin(size, LARGEST_BUNDLE) || !isWithin(seconds, 86_400))
    throw new CommandError('not an upgrade; use "motelet upgrade"');
  const input = addAbortSignal(stream.signal, new PassThrough());
  const chunks: Buffer[] = [];
  let left = Number(size);
  stream.start(input);
  for await (const chunk of input as AsyncIterable<Buffer>) {
    chunks.push(chunk);
    if ((left -= chunk.length) <= 0) break;
  }
  const bytes = unpacked(Buffer.concat(chunks));
  if (!bytes || checksumOf(bytes) !== checksum)
    throw new CommandError('the bundle does not match its checksum, and was not used');
  bundles.store(bytes);
  return { checksum, attempt: attempt.slice(0, 32), trialMs: Number(seconds) * 1000 };
}

function unpacked(packed: Buffer): Buffer | undefined {
  try {
    return gunzipSync(packed, { maxOutputLength: LARGEST_BUNDLE });
  } catch {
    return undefined;
  }
}
